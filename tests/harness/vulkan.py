"""The environment in which tests use Vulkan."""

import os
import platform
from pathlib import Path

LAVAPIPE = f"/usr/share/vulkan/icd.d/lvp_icd.{platform.machine()}.json"
VULKAN_ENVIRONMENT = {
    # Set it yourself to test a real GPU.
    "VK_ICD_FILENAMES": os.environ.get("VK_ICD_FILENAMES", LAVAPIPE),
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_SETTINGS_PATH": str(Path(__file__).with_name("vk_layer_settings.txt")),
    "NODEVICE_SELECT": "1",  # Mesa's layer of that name looks for a display.
    "LSAN_OPTIONS": "detect_leaks=0",  # Mesa leaves its static data behind when it is unloaded.
}
