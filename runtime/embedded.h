/* The parts of the runtime that the build puts inside the compiler, as strings. */
#pragma once

extern const char embedded_onnxcc_h[], embedded_lookup_h[];
/* Assembly, with no global symbol. */
extern const char embedded_x86_64_linux_s[], embedded_aarch64_linux_s[];
extern const char embedded_x86_64_vulkan_s[], embedded_aarch64_vulkan_s[];
extern const char embedded_aarch64_android_s[], embedded_x86_64_windows_s[];
extern const char embedded_x86_64_macos_s[], embedded_aarch64_macos_s[], embedded_aarch64_ios_s[];
/* From runtime/js. */
extern const char embedded_runtime_js[], embedded_pictures_js[], embedded_webgpu_js[];
extern const char embedded_helper_text_js[];
extern const char embedded_api_d_ts[], embedded_demo_html[], embedded_demo_js[];
extern const char embedded_node_runner_js[], embedded_browser_runner_js[];
extern const char embedded_runner_page_js[];
