// The OpenCL side of our likelihoods: the data stay on the device, and a gradient is one round trip.
// The loader is opened at run time, so the same executable works on machines that have none.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#define TYPE2_CL(name) reinterpret_cast<decltype(&name)>(symbol(#name))

namespace type2 {

#ifdef _WIN32
static void* open_library(const char* name) { return LoadLibraryA(name); }
static void* find_symbol(void* library, const char* name) {
  return (void*)GetProcAddress((HMODULE)library, name);
}
static std::string library_error() { return "error " + std::to_string(GetLastError()); }
#else
static void* open_library(const char* name) { return dlopen(name, RTLD_NOW); }
static void* find_symbol(void* library, const char* name) { return dlsym(library, name); }
static std::string library_error() { return dlerror(); }
#endif

// It lives as long as the process, which releases everything.
class Device {
 public:
  // The device that the METASENSE_OPENCL_* variables name, if any, with `source` built for it.
  static std::optional<Device> chosen(const std::string& source) {
    const char* loader = std::getenv("METASENSE_OPENCL_LOADER");
    if (!loader) return std::nullopt;
    return Device(loader, index_in("METASENSE_OPENCL_PLATFORM"), index_in("METASENSE_OPENCL_DEVICE"),
                  "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" + source);
  }

  Device(const char* loader, size_t platform, size_t device, const std::string& source)
      : library_(open_library(loader)) {
    if (!library_) throw std::runtime_error("OpenCL did not load: " + library_error());
    cl_device_id id = find(platform, device);
    cl_int status;
    context_ = TYPE2_CL(clCreateContext)(nullptr, 1, &id, nullptr, nullptr, &status);
    check(status, "open the device");
    queue_ = TYPE2_CL(clCreateCommandQueue)(context_, id, 0, &status);
    check(status, "open a queue");
    const char* text = source.c_str();
    program_ = TYPE2_CL(clCreateProgramWithSource)(context_, 1, &text, nullptr, &status);
    check(status, "read the kernel");
    check(TYPE2_CL(clBuildProgram)(program_, 1, &id, "-cl-std=CL1.2 -w", nullptr, nullptr),
          "build the kernel");
  }

  // Kernels run in the order in which they were added. The first argument of each is `items`.
  void add_kernel(const char* name, int items) {
    cl_int status;
    cl_kernel kernel = TYPE2_CL(clCreateKernel)(program_, name, &status);
    check(status, "find the kernel");
    launches_.push_back({kernel, (items + GROUP - 1) / GROUP * GROUP});
    arguments_ = 0;
    add_number(items);
  }

  // Each of these gives the latest kernel its next argument.
  void add_number(int value) { add_argument(sizeof value, &value); }

  void add_buffer(cl_mem buffer) { add_argument(sizeof buffer, &buffer); }

  template <typename T>
  cl_mem add_array(const std::vector<T>& values) {
    cl_int status;
    cl_mem buffer = TYPE2_CL(clCreateBuffer)(context_, CL_MEM_COPY_HOST_PTR,
                                             values.size() * sizeof(T),
                                             const_cast<T*>(values.data()), &status);
    check(status, "allocate memory");
    add_buffer(buffer);
    return buffer;
  }

  void add_input(const std::vector<double>& input) { input_ = add_array(input); }

  void add_output(const std::vector<double>& output) { output_ = add_array(output); }

  void run(const std::vector<double>& input, std::vector<double>& output) {
    static const auto write = TYPE2_CL(clEnqueueWriteBuffer);
    static const auto launch = TYPE2_CL(clEnqueueNDRangeKernel);
    static const auto read = TYPE2_CL(clEnqueueReadBuffer);
    check(write(queue_, input_, CL_FALSE, 0, input.size() * sizeof(double), input.data(), 0,
                nullptr, nullptr),
          "send the parameters");
    for (const Launch& next : launches_) {
      check(launch(queue_, next.kernel, 1, nullptr, &next.items, &GROUP, 0, nullptr, nullptr),
            "launch the kernel");
    }
    check(read(queue_, output_, CL_TRUE, 0, output.size() * sizeof(double), output.data(), 0,
               nullptr, nullptr),
          "fetch the gradient");
  }

 private:
  static constexpr size_t GROUP = 64;

  struct Launch {
    cl_kernel kernel;
    size_t items;  // padded to whole groups
  };

  static size_t index_in(const char* variable) {
    const char* value = std::getenv(variable);
    return value ? std::stoul(value) : 0;
  }

  void* symbol(const char* name) const {
    if (void* found = find_symbol(library_, name)) return found;
    throw std::runtime_error(std::string("OpenCL lacks ") + name);
  }

  static void check(cl_int status, const char* task) {
    if (status == CL_SUCCESS) return;
    throw std::runtime_error(std::string("OpenCL could not ") + task + " (error "
                             + std::to_string(status) + ")");
  }

  cl_device_id find(size_t platform, size_t device) const {
    std::vector<cl_platform_id> platforms(platform + 1);
    cl_uint found = 0;
    TYPE2_CL(clGetPlatformIDs)(platforms.size(), platforms.data(), &found);
    check(platform < found ? CL_SUCCESS : CL_INVALID_PLATFORM, "find the platform");
    std::vector<cl_device_id> devices(device + 1);
    found = 0;
    TYPE2_CL(clGetDeviceIDs)(platforms.back(), CL_DEVICE_TYPE_ALL, devices.size(), devices.data(),
                             &found);
    check(device < found ? CL_SUCCESS : CL_DEVICE_NOT_FOUND, "find the device");
    return devices.back();
  }

  void add_argument(size_t size, const void* value) {
    cl_kernel kernel = launches_.back().kernel;
    check(TYPE2_CL(clSetKernelArg)(kernel, arguments_++, size, value), "pass an argument");
  }

  void* library_;
  cl_context context_;
  cl_command_queue queue_;
  cl_program program_;
  std::vector<Launch> launches_;
  cl_mem input_, output_;
  cl_uint arguments_ = 0;
};

}  // namespace type2
