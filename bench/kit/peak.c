/* Prints the least seconds that a plan takes, and the name of the GPU that the engine takes. */
#include "examples/vulkan/engine.h"

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <vulkan/vulkan.h>

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void print_first_gpu(void)
{
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
    VkInstance instance;
    VkPhysicalDevice gpu;
    VkPhysicalDeviceProperties properties;
    uint32_t count = 1;
    if (vkCreateInstance(&info, NULL, &instance) < 0 ||
        vkEnumeratePhysicalDevices(instance, &count, &gpu) < 0 || !count)
        return;
    vkGetPhysicalDeviceProperties(gpu, &properties);
    printf("%s\n", properties.deviceName);
    vkDestroyInstance(instance, NULL);
}

int main(int count, char **words)
{
    if (count != 2)
        return 2;
    Engine *engine = engine_open(words[1]);
    size_t bytes;
    void *sink = engine_tensor(engine, "sink", &bytes);
    memset(sink, 0, bytes);
    double least = 1e9;
    int runs = 0;
    for (double first = seconds(); runs < 2 || seconds() - first < 1; runs++) {
        double start = seconds();
        engine_run(engine);
        double taken = seconds() - start;
        least = taken < least ? taken : least;
    }
    engine_close(engine);
    printf("%g\n", least);
    print_first_gpu();
    return 0;
}
