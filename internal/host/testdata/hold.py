"""Holds some MiB on the first visible GPU until it is killed. It needs only the driver."""

import ctypes
import sys
import time


def check(status: int) -> None:
    if status != 0:
        sys.exit(f"CUDA error {status}")


def hold(mebibytes: int) -> None:
    cuda = ctypes.CDLL("libcuda.so.1")
    count, device, context, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p(), ctypes.c_ulonglong()
    check(cuda.cuInit(0))
    check(cuda.cuDeviceGetCount(ctypes.byref(count)))
    if count.value != 1:
        sys.exit(f"{count.value} GPUs are visible")
    check(cuda.cuDeviceGet(ctypes.byref(device), 0))
    check(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device))
    check(cuda.cuCtxSetCurrent(context))
    check(cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(mebibytes << 20)))
    print("ready", flush=True)
    time.sleep(999)


if __name__ == "__main__":
    hold(int(sys.argv[1]))
