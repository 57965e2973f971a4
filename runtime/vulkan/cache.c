/*
 * The file is a CacheHeader and then the driver's data. Drivers trust their data, and some crash on
 * what is damaged or another's, so the header lets us check it first.
 */
#include "runtime/vulkan/gpu.h"

#define CACHE_MAGIC "onnxcc pipelines"

enum { CACHE_VERSION = 1, MOST_CACHE_BYTES = 1 << 30 };

typedef struct CacheHeader {
    char magic[sizeof CACHE_MAGIC - 1];
    uint32_t version, vendor, device, driver;
    uint8_t uuid[VK_UUID_SIZE];
    uint64_t bytes, checksum;
} CacheHeader;

static CacheHeader cache_header(const Gpu *gpu, const unsigned char *data, size_t bytes)
{
    const VkPhysicalDeviceProperties *own = &gpu->properties;
    CacheHeader header = {.version = CACHE_VERSION,
                          .vendor = own->vendorID,
                          .device = own->deviceID,
                          .driver = own->driverVersion,
                          .bytes = bytes,
                          .checksum = 0xcbf29ce484222325}; /* FNV-1a */
    memcpy(header.magic, CACHE_MAGIC, sizeof header.magic);
    memcpy(header.uuid, own->pipelineCacheUUID, sizeof header.uuid);
    for (size_t i = 0; i < bytes; i++)
        header.checksum = (header.checksum ^ data[i]) * 0x100000001b3;
    return header;
}

static int report_file(const Gpu *gpu, const char *verb, const char *path)
{
    return report(gpu->session, ONNXCC_ERROR_ARGUMENT, "cannot %s the pipeline cache \"%s\": %s",
                  verb, path, strerror(errno));
}

/* Leaves `*bytes` at 0 if the data is damaged, or is for another GPU or driver. */
static int read_cache(const Gpu *gpu, FILE *file, const char *path, void **data, size_t *bytes)
{
    CacheHeader header = {0};
    size_t length = fread(&header, 1, sizeof header, file);
    if (ferror(file))
        return report_file(gpu, "read", path);
    if (memcmp(header.magic, CACHE_MAGIC,
               length < sizeof header.magic ? length : sizeof header.magic) != 0)
        return report(gpu->session, ONNXCC_ERROR_ARGUMENT,
                      "\"%s\" is not a pipeline cache, and would be overwritten; name another file",
                      path);
    if (length < sizeof header || header.bytes > MOST_CACHE_BYTES)
        return ONNXCC_OK;
    *data = gpu_calloc(gpu, header.bytes, 1);
    if (!*data)
        return ONNXCC_ERROR_MEMORY;
    CacheHeader expected = cache_header(gpu, *data, fread(*data, 1, header.bytes, file));
    if (memcmp(&header, &expected, sizeof header) == 0)
        *bytes = header.bytes;
    return ONNXCC_OK;
}

int cache_load(Gpu *gpu, PipelineCache *cache, const char *path)
{
    void *data = NULL;
    FILE *file = fopen(path, "rbe");
    if (!file && errno != ENOENT)
        return report_file(gpu, "read", path);
    int status = ONNXCC_OK;
    if (file) {
        status = read_cache(gpu, file, path, &data, &cache->loaded_bytes);
        fclose(file);
    }
    VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                      .initialDataSize = cache->loaded_bytes, .pInitialData = data};
    if (!status)
        status =
            gpu_check(gpu, gpu->vk.CreatePipelineCache(gpu->device, &info, NULL, &cache->handle),
                      "create a pipeline cache");
    free(data);
    return status;
}

/* Through a file beside it, so that other sessions read all of the old or all of the new. */
static int write_cache(const Gpu *gpu, const char *path, const void *data, size_t bytes)
{
    size_t room = strlen(path) + 48;
    char *partial = gpu_calloc(gpu, room, 1);
    if (!partial)
        return ONNXCC_ERROR_MEMORY;
    snprintf(partial, room, "%s.%d.%p", path, getpid(), (const void *)gpu);
    CacheHeader header = cache_header(gpu, data, bytes);
    FILE *file = fopen(partial, "wbxe");
    bool is_whole = file && fwrite(&header, sizeof header, 1, file) && fwrite(data, bytes, 1, file);
    is_whole = file && fclose(file) == 0 && is_whole && rename(partial, path) == 0;
    int status = is_whole ? ONNXCC_OK : report_file(gpu, "write", path);
    if (file && !is_whole)
        remove(partial);
    free(partial);
    return status;
}

int cache_save(Gpu *gpu, const PipelineCache *cache, const char *path)
{
    static const char action[] = "get the pipeline cache";
    size_t bytes;
    VkResult result = gpu->vk.GetPipelineCacheData(gpu->device, cache->handle, &bytes, NULL);
    if (result != VK_SUCCESS || bytes == cache->loaded_bytes || !bytes)
        return gpu_check(gpu, result, action);
    void *data = gpu_calloc(gpu, bytes, 1);
    if (!data)
        return ONNXCC_ERROR_MEMORY;
    result = gpu->vk.GetPipelineCacheData(gpu->device, cache->handle, &bytes, data);
    int status = result < 0 ? gpu_check(gpu, result, action) : write_cache(gpu, path, data, bytes);
    free(data);
    return status;
}
