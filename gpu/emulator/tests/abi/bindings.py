"""NVIDIA's cuda-bindings as a client. It finds each call by its version, and has its own layouts.

Run by ci/emulator-abi, with the emulator on the loader's path.
"""

import ctypes
import unittest
from typing import Any

from cuda.bindings import driver as cu

Pointer = cu.CUpointer_attribute
PTX = b".version 7.8\n.target sm_60\n.address_size 64\n.visible .entry scale() { ret; }\0"


def ok(result: tuple[Any, ...]) -> Any:
    """What a call gave, which must have succeeded."""
    error, *values = result
    assert error == cu.CUresult.CUDA_SUCCESS, error
    return values[0] if len(values) == 1 else values


def read(address: int, size: int) -> bytes:
    host = bytearray(size)
    ok(cu.cuMemcpyDtoH(host, address, size))
    return bytes(host)


def on_device(data: bytes) -> int:
    address = int(ok(cu.cuMemAlloc(len(data))))
    ok(cu.cuMemcpyHtoD(address, data, len(data)))
    return address


def filled(structure: Any, **fields: Any) -> Any:
    for name, value in fields.items():
        setattr(structure, name, value)
    return structure


def device(ordinal: int) -> Any:
    return filled(cu.CUmemLocation(), type=cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, id=ordinal)


class Launch(ctypes.Structure):
    _fields_ = (("shape", ctypes.c_uint * 6), ("parameters", ctypes.POINTER(ctypes.c_void_p)))


class Bindings(unittest.TestCase):
    def setUp(self) -> None:
        ok(cu.cuInit(0))
        self.context = ok(cu.cuCtxCreate(None, 0, ok(cu.cuDeviceGet(1))))
        self.addCleanup(lambda: ok(cu.cuCtxDestroy(self.context)))
        self.stream = ok(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))

    def test_every_call_of_the_bindings_is_found(self) -> None:
        # These need the headers of a graphics system, and are not in cuda.h.
        graphics = ("EGL", "Egl", "GL", "VDPAU")
        calls = [name for name in dir(cu) if name.startswith("cu") and name[2].isupper() and "_v" not in name]
        calls = [name for name in calls if not any(word in name for word in graphics)]
        self.assertGreater(len(calls), 400)
        self.assertEqual([name for name in calls if not ok(cu.cuGetProcAddress(name.encode(), 13000, 0))[0]], [])

    def test_devices_and_contexts(self) -> None:
        self.assertEqual(ok(cu.cuDriverGetVersion()), 13000)
        self.assertTrue(ok(cu.cuDeviceGetName(64, 1)).startswith(b"Canele emulated GPU\0"))
        self.assertEqual(ok(cu.cuDeviceGetAttribute(cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_WARP_SIZE, 1)), 32)
        self.assertNotEqual(ok(cu.cuDeviceGetUuid(0)).bytes, ok(cu.cuDeviceGetUuid(1)).bytes)
        self.assertEqual(int(ok(cu.cuDeviceGetByPCIBusId(ok(cu.cuDeviceGetPCIBusId(13, 1))))), 1)
        self.assertEqual(ok(cu.cuGetErrorName(cu.cuDeviceGet(9)[0])), b"CUDA_ERROR_INVALID_DEVICE")
        ok(cu.cuCtxPushCurrent(ok(cu.cuDevicePrimaryCtxRetain(0))))
        self.assertEqual(int(ok(cu.cuCtxGetDevice())), 0)
        self.assertEqual(int(ok(cu.cuCtxGetDevice_v2(self.context))), 1)
        self.assertEqual(int(ok(cu.cuStreamGetCtx(self.stream))), int(self.context))
        self.assertEqual(int(ok(cu.cuStreamGetCtx_v2(self.stream))[0]), int(self.context))
        ok(cu.cuCtxPopCurrent())
        ok(cu.cuDevicePrimaryCtxRelease(0))

    def test_copies_and_events(self) -> None:
        source, pinned = on_device(b"abcdef"), ok(cu.cuMemAllocHost(6))
        start, end = ok(cu.cuEventCreate(0)), ok(cu.cuEventCreate(0))
        ok(cu.cuCtxSynchronize())
        ok(cu.cuEventRecord(start, self.stream))
        ok(cu.cuMemsetD16Async(source + 2, 0x2D2B, 1, self.stream))
        ok(cu.cuMemcpyDtoHAsync(pinned, source, 6, self.stream))
        ok(cu.cuEventRecord(end, self.stream))
        while cu.cuEventQuery(end)[0] == cu.CUresult.CUDA_ERROR_NOT_READY:
            pass
        self.assertEqual(ctypes.string_at(pinned, 6), b"ab+-ef")
        self.assertGreater(ok(cu.cuEventElapsedTime(start, end)), 0)

    def test_copies_of_two_and_three_dimensions(self) -> None:
        source, kind = on_device(b"abcdefghijkl"), cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
        for copy, call, shape, expected in (
            (cu.CUDA_MEMCPY2D(), cu.cuMemcpy2D, {"Height": 2}, b"efhi"),
            (cu.CUDA_MEMCPY3D(), cu.cuMemcpy3D, {"Height": 1, "Depth": 2, "srcHeight": 2, "dstHeight": 1}, b"efkl"),
        ):
            target = on_device(b"....")
            filled(copy, srcMemoryType=kind, srcDevice=source, srcPitch=3, srcXInBytes=1, srcY=1, **shape)
            ok(call(filled(copy, dstMemoryType=kind, dstDevice=target, dstPitch=2, WidthInBytes=2)))
            self.assertEqual(read(target, 4), expected)

    def test_batches(self) -> None:
        source, target = on_device(b"abcd"), on_device(b"............")
        ok(cu.cuCtxSynchronize())
        in_order = filled(cu.CUmemcpyAttributes(), srcAccessOrder=cu.CUmemcpySrcAccessOrder(1))
        targets = [cu.CUdeviceptr(target + 3), cu.CUdeviceptr(target)]
        sources = [cu.CUdeviceptr(source), cu.CUdeviceptr(source + 1)]
        ok(cu.cuMemcpyBatchAsync(targets, sources, [1, 3], 2, [in_order], [0], 1, self.stream))
        writes = [cu.CUstreamBatchMemOpParams(), cu.CUstreamBatchMemOpParams()]
        kind = cu.CUstreamBatchMemOpType.CU_STREAM_MEM_OP_WRITE_VALUE_32
        for write, offset, value in zip(writes, (4, 8), (0x31313131, 0x32323232), strict=True):
            filled(write.writeValue, operation=kind, address=target + offset, value=value)
        ok(cu.cuStreamBatchMemOp(self.stream, 2, writes, 0))
        ok(cu.cuStreamSynchronize(self.stream))
        self.assertEqual(read(target, 12), b"bcda11112222")

    def test_a_context_waits_for_all_the_work_of_another(self) -> None:
        address, event = int(ok(cu.cuMemAlloc(2))), ok(cu.cuEventCreate(0))
        ok(cu.cuMemsetD8Async(address, ord("a"), 1, self.stream))
        ok(cu.cuMemsetD8Async(address + 1, ord("b"), 1, ok(cu.cuStreamCreate(1))))
        ok(cu.cuCtxRecordEvent(self.context, event))
        other = ok(cu.cuCtxCreate(None, 0, 0))
        ok(cu.cuCtxWaitEvent(other, event))
        self.assertEqual(read(address, 2), b"ab")
        ok(cu.cuCtxDestroy(other))

    def test_pointer_attributes(self) -> None:
        managed = int(ok(cu.cuMemAllocManaged(100, cu.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL)))
        ok(cu.cuMemPrefetchAsync(managed, 100, device(1), 0, self.stream))
        ok(cu.cuMemAdvise(managed, 100, cu.CUmem_advise.CU_MEM_ADVISE_SET_ACCESSED_BY, device(1)))
        expected = {
            Pointer.CU_POINTER_ATTRIBUTE_MEMORY_TYPE: cu.CUmemorytype.CU_MEMORYTYPE_DEVICE,
            Pointer.CU_POINTER_ATTRIBUTE_IS_MANAGED: 1,
            Pointer.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: 1,
            Pointer.CU_POINTER_ATTRIBUTE_CONTEXT: int(self.context),
            Pointer.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: managed,
            Pointer.CU_POINTER_ATTRIBUTE_RANGE_SIZE: 100,
        }
        answers = ok(cu.cuPointerGetAttributes(len(expected), list(expected), managed + 9))
        self.assertEqual([int(answer) for answer in answers], list(expected.values()))

    def test_pools(self) -> None:
        pinned = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        pool = ok(cu.cuMemPoolCreate(filled(cu.CUmemPoolProps(), allocType=pinned, location=device(1), maxSize=100)))
        address = ok(cu.cuMemAllocFromPoolAsync(100, pool, self.stream))
        self.assertEqual(cu.cuMemAllocFromPoolAsync(1, pool, self.stream)[0], cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY)
        used = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_CURRENT
        self.assertEqual(int(ok(cu.cuMemPoolGetAttribute(pool, used))), 100)
        ok(cu.cuMemFreeAsync(address, self.stream))
        ok(cu.cuMemPoolDestroy(pool))

    def test_virtual_memory_on_the_device_and_in_the_host(self) -> None:
        access = filled(cu.CUmemAccessDesc(), location=device(1), flags=cu.CUmemAccess_flags(3))
        host = filled(cu.CUmemLocation(), type=cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_HOST_NUMA)
        for location, kind in ((device(1), "CU_MEMORYTYPE_DEVICE"), (host, "CU_MEMORYTYPE_HOST")):
            where = filled(cu.CUmemAllocationProp(), type=cu.CUmemAllocationType(1), location=location)
            size = ok(cu.cuMemGetAllocationGranularity(where, cu.CUmemAllocationGranularity_flags(0)))
            address, handle = ok(cu.cuMemAddressReserve(size, 0, 0, 0)), ok(cu.cuMemCreate(size, where, 0))
            ok(cu.cuMemMap(address, size, 0, handle, 0))
            ok(cu.cuMemSetAccess(address, size, [access], 1))
            ok(cu.cuMemsetD8(address, ord("x"), 2))
            self.assertEqual(read(address, 3), b"xx\xa5")
            seen = ok(cu.cuPointerGetAttribute(Pointer.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address))
            self.assertEqual(seen, cu.CUmemorytype[kind])

    def test_a_launch_runs_the_twin(self) -> None:
        emulator, shapes = ctypes.CDLL("libcuda.so.1"), []
        emulator.canele_emulator_translate.restype = ctypes.POINTER(ctypes.c_uint8)
        emulator.canele_emulator_translate.argtypes = (ctypes.c_uint64, ctypes.c_size_t, ctypes.c_size_t)

        def scale(pointer: Any) -> None:
            launch = pointer.contents
            shapes.append(list(launch.shape))
            factor = ctypes.c_uint8.from_address(launch.parameters[0]).value
            address = ctypes.c_uint64.from_address(launch.parameters[1]).value
            emulator.canele_emulator_translate(address, 1, 1)[0] *= factor

        twin = ctypes.CFUNCTYPE(None, ctypes.POINTER(Launch))(scale)
        sizes = (ctypes.c_size_t * 2)(1, 8)
        self.assertEqual(emulator.canele_emulator_register_kernel(b"scale", twin, sizes, ctypes.c_size_t(2)), 0)
        function = ok(cu.cuModuleGetFunction(ok(cu.cuModuleLoadData(PTX)), b"scale"))
        address = on_device(b"\2")
        parameters = ((3, address), (ctypes.c_uint8, ctypes.c_void_p))
        ok(cu.cuLaunchKernel(function, 1, 2, 3, 4, 5, 6, 0, 0, parameters, 0))
        config = filled(cu.CUlaunchConfig(), gridDimX=6, gridDimY=5, gridDimZ=4, blockDimX=3, blockDimY=2, blockDimZ=1)
        ok(cu.cuLaunchKernelEx(config, function, parameters, 0))
        self.assertEqual(read(address, 1), bytes([18]))
        self.assertEqual(shapes, [[1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1]])


unittest.main()
