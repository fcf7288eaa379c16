// A driver whose device is the host. It includes cuda.h, so its symbols, signatures and constants are NVIDIA's.
#include <cuda.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define NEED(condition) do { if (!(condition)) return CUDA_ERROR_INVALID_VALUE; } while (0)
#define OK return CUDA_SUCCESS

// Handles need all 64 bits, and tell their kinds apart.
#define HANDLE(kind) ((void *)(0x7000000000ull + kind))
#define CONTEXT HANDLE(1)
#define MODULE HANDLE(2)
#define FUNCTION HANDLE(3)
#define STREAM HANDLE(4)
#define EVENT HANDLE(5)
#define DEVICE 7

static int allowedShared;

CUresult cuInit(unsigned flags) { NEED(!flags); OK; }
CUresult cuDriverGetVersion(int *version) { *version = CUDA_VERSION; OK; }
CUresult cuDeviceGetCount(int *count) { *count = 1; OK; }
CUresult cuDeviceGet(CUdevice *d, int ordinal) { NEED(!ordinal); *d = DEVICE; OK; }
CUresult cuDeviceGetName(char *name, int n, CUdevice d) { NEED(d == DEVICE); strncpy(name, "Stand-in", n); OK; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice d) { NEED(d == DEVICE); *bytes = 80ull << 30; OK; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute a, CUdevice d) {
    NEED(d == DEVICE);
    switch (a) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 8; OK;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 6; OK;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 84; OK;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = 101376; OK;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: *value = 65536; OK;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: *value = CU_COMPUTEMODE_EXCLUSIVE_PROCESS; OK;
    default: NEED(0);
    }
}

CUresult cuCtxCreate(CUcontext *c, unsigned flags, CUdevice d) {
    NEED(flags == CU_CTX_SCHED_BLOCKING_SYNC && d == DEVICE);
    *c = CONTEXT; OK;
}
CUresult cuCtxDestroy(CUcontext c) { NEED(c == CONTEXT); OK; }
CUresult cuCtxSetCurrent(CUcontext c) { NEED(c == CONTEXT); OK; }
CUresult cuCtxSynchronize(void) { OK; }

CUresult cuMemGetInfo(size_t *available, size_t *total) { *available = 70ull << 30; *total = 80ull << 30; OK; }
CUresult cuMemAlloc(CUdeviceptr *p, size_t n) {
    if (n > 70ull << 30) return CUDA_ERROR_OUT_OF_MEMORY;
    *p = (CUdeviceptr)memset(malloc(n), 0xee, n); OK;
}
CUresult cuMemFree(CUdeviceptr p) { free((void *)p); OK; }
CUresult cuMemHostRegister(void *p, size_t n, unsigned flags) { NEED(p && n && !flags); OK; }
CUresult cuMemHostUnregister(void *p) { NEED(p); OK; }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t n, CUstream s) {
    NEED(s == STREAM);
    memcpy((void *)to, from, n); OK;
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t n, CUstream s) {
    NEED(s == STREAM);
    memcpy(to, (void *)from, n); OK;
}
CUresult cuMemsetD8Async(CUdeviceptr p, unsigned char value, size_t n, CUstream s) {
    NEED(s == STREAM);
    memset((void *)p, value, n); OK;
}

CUresult cuModuleLoadDataEx(CUmodule *m, const void *image, unsigned n, CUjit_option *options, void **values) {
    NEED(n == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER && options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
    if (!strstr(image, ".entry")) {
        strncpy(values[0], "syntax error", (size_t)values[1]);
        return CUDA_ERROR_INVALID_PTX;
    }
    *m = MODULE; OK;
}
CUresult cuModuleGetFunction(CUfunction *f, CUmodule m, const char *name) {
    NEED(m == MODULE);
    if (strcmp(name, "echo")) return CUDA_ERROR_NOT_FOUND;
    *f = FUNCTION; OK;
}
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute a, CUfunction f) {
    NEED(f == FUNCTION);
    switch (a) {
    case CU_FUNC_ATTRIBUTE_NUM_REGS: *value = 24; OK;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: *value = 8; OK;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = 16; OK;
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = 1024; OK;
    default: NEED(0);
    }
}
CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute a, int value) {
    NEED(f == FUNCTION && a == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    allowedShared = value; OK;
}

// This acts out echo.ptx.
CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                        unsigned shared, CUstream s, void **parameters, void **extra) {
    NEED(f == FUNCTION && s == STREAM && !extra && shared == (unsigned)allowedShared);
    char *out = *(char **)parameters[0];
    const int sizes[] = {8, 8, 8, 4, 4, 4};
    for (int i = 0; i < 6; out += sizes[i++]) memcpy(out, parameters[i + 1], sizes[i]);
    memcpy(out, (uint32_t[]){gx, gy, gz, bx, by, bz}, 24); OK;
}

CUresult cuStreamCreate(CUstream *s, unsigned flags) { NEED(flags == CU_STREAM_NON_BLOCKING); *s = STREAM; OK; }
CUresult cuStreamSynchronize(CUstream s) { NEED(s == STREAM); OK; }
CUresult cuStreamWaitEvent(CUstream s, CUevent e, unsigned flags) { NEED(s == STREAM && e == EVENT && !flags); OK; }
CUresult cuEventCreate(CUevent *e, unsigned flags) {
    NEED((flags & ~CU_EVENT_DISABLE_TIMING) == CU_EVENT_BLOCKING_SYNC);
    *e = EVENT; OK;
}
CUresult cuEventRecord(CUevent e, CUstream s) { NEED(e == EVENT && s == STREAM); OK; }
CUresult cuEventSynchronize(CUevent e) { NEED(e == EVENT); OK; }
CUresult cuEventElapsedTime(float *ms, CUevent from, CUevent to) { NEED(from == EVENT && to == EVENT); *ms = 1.5f; OK; }
