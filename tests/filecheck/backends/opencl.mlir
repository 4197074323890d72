// RUN: castwise-opt %s --split-input-file -t opencl | filecheck %s

// A whole kernel: the signature, indentation, and a comment wherever the user's line changes.
ocl.kernel scale_k0 group 64 sizes 1 writes [2] (%x: f32[any], %rate: f32, %y: f32[any]) {
  ocl.id gid loc("/home/me/model.py":11:1)
  ocl.if [4 * gid < n0] {
    %named_value = ocl.load %x at 4 * gid aligned : f32[4] loc("/home/me/model.py":11:1)
    %r = ocl.vector %rate : f32[4] loc("/home/me/model.py":12:1)
    %p = ocl.operator "*" %named_value, %r : f32[4] loc("/home/me/model.py":12:9)
    ocl.store %p, %y at 4 * gid aligned loc("/home/me/model.py":12:1)
  } loc("/home/me/model.py":11:1)
}
// CHECK-NOT:  EXTENSION
// CHECK:      #pragma OPENCL FP_CONTRACT OFF
// CHECK:      __kernel __attribute__((reqd_work_group_size(64, 1, 1)))
// CHECK-NEXT: void scale_k0(
// CHECK-NEXT:     __global const float *restrict in0,
// CHECK-NEXT:     const float arg1,
// CHECK-NEXT:     __global float *restrict out2,
// CHECK-NEXT:     const int n0)
// CHECK-NEXT: {
// CHECK-NEXT:     // model.py:11
// CHECK-NEXT:     const int gid = get_global_id(0);
// CHECK-NEXT:     if (4 * gid < n0) {
// CHECK-NEXT:         const float4 v0 = *(__global const float4 *)(in0 + (4 * gid));
// CHECK-NEXT:         // model.py:12
// CHECK-NEXT:         const float4 v1 = (float4)(arg1);
// CHECK-NEXT:         const float4 v2 = v0 * v1;
// CHECK-NEXT:         *(__global float4 *)(out2 + (4 * gid)) = v2;
// CHECK-NEXT:     }
// CHECK-NEXT: }

// -----

ocl.kernel literals_k0 group 1 contract {
  %0 = ocl.constant 0.5 : f32
  %1 = ocl.constant 0.10000000149011612 : f32
  %2 = ocl.constant -0.0 : f32
  %3 = ocl.constant -inf : f32[2]
  %4 = ocl.constant nan : f32
  %5 = ocl.constant 0.1 : f64
  %6 = ocl.constant inf : f64
  %7 = ocl.constant 1.5 : f16
  %8 = ocl.constant -2147483648 : i32
  %9 = ocl.constant -9223372036854775808 : i64
  %10 = ocl.constant 18446744073709551615 : u64
  %11 = ocl.constant -128 : i8[4]
  %12 = ocl.constant 7 : u32
}
// CHECK:      #pragma OPENCL EXTENSION cl_khr_fp64 : enable
// CHECK-NEXT: #pragma OPENCL EXTENSION cl_khr_fp16 : enable
// CHECK-NEXT: #pragma OPENCL FP_CONTRACT ON
// CHECK:      __attribute__((vec_type_hint(int4)))
// CHECK-NEXT: void literals_k0(void)
// CHECK:      const float v0 = 0.5f;
// CHECK:      const float v1 = 0x1.99999ap-4f;
// CHECK:      const float v2 = -0.0f;
// CHECK:      const float2 v3 = (float2)(-INFINITY);
// CHECK:      const float v4 = as_float(0x7fc00000u);
// CHECK:      const double v5 = 0x1.999999999999ap-4;
// CHECK:      const double v6 = (double)INFINITY;
// CHECK:      const half v7 = (half)1.5f;
// CHECK:      const int v8 = (-2147483647 - 1);
// CHECK:      const long v9 = (-9223372036854775807L - 1);
// CHECK:      const ulong v10 = 18446744073709551615UL;
// CHECK:      const char4 v11 = (char4)((char)-128);
// CHECK:      const uint v12 = 7u;

// -----

ocl.kernel memory_k0 group 32 sizes 2 writes [1] wide (%x: u16[any], %y: u16[any]) {
  %shared = ocl.local 128 : f32[any]
  ocl.id gid
  ocl.id lid
  ocl.let [i0 = gid floordiv (n0 + 1), i1 = min(n1 - 1, 7)]
  %packed = ocl.load %x at 8 * i0 aligned : u32[4]
  %bits = ocl.reinterpret %packed : u16[8]
  %wide = ocl.half %bits : f32[8]
  %some = ocl.swizzle %wide pick [7, 0, 1, 2] : f32[4]
  ocl.store %some, %shared at 4 * lid aligned
  ocl.barrier
  %narrow = ocl.half %some : u16[4]
  ocl.store %narrow, %y at i1
  %at = ocl.index i0 - i1 : i64
  %guarded = ocl.load %x, %at at 1 when [i0 < n0, i1 >= 0] : u16
  ocl.store %guarded, %y at 0
  %loose = ocl.load %x at i0 : u16[2]
}
// CHECK-NOT: EXTENSION
// CHECK:     const long n1)
// CHECK:     __local float shared0[128] __attribute__((aligned(64)));
// CHECK:     const long lid = get_local_id(0);
// CHECK:     const long i0 = (gid / (n0 + 1));
// CHECK:     const long i1 = min(n1 - 1, 7L);
// CHECK:     const uint4 v1 = *(__global const uint4 *)(in0 + (8 * i0));
// CHECK:     const ushort8 v2 = as_ushort8(v1);
// CHECK:     const float8 v3 = vload_half8(0, (const __private half *)&v2);
// CHECK:     const float4 v4 = v3.s7012;
// CHECK:     *(__local float4 *)(shared0 + (4 * lid)) = v4;
// CHECK:     barrier(CLK_LOCAL_MEM_FENCE);
// CHECK:     ushort4 v5;
// CHECK:     vstore_half4_rte(v4, 0, (__private half *)&v5);
// CHECK:     vstore4(v5, 0, out1 + i1);
// CHECK:     const long v6 = i0 - i1;
// CHECK:     const ushort v7 = (i0 < n0 && i1 >= 0) ? in0[1 + v6] : (ushort)(0);
// CHECK:     out1[0] = v7;
// CHECK:     const ushort2 v8 = vload2(0, in0 + i0);

// -----

ocl.kernel control_k0 group 32 sizes 1 (%a: u32, %b: u32) {
  %swapped:2 = ocl.for [j0 < n0] %a, %b : u32, u32 (%x: u32, %y: u32) {
    array.yield %y, %x
  }
  %chosen = ocl.if [n0 ne 3] : u32 {
    %other = ocl.exchange %swapped#0 mask 16 : u32
    array.yield %other
  } {
    array.yield %swapped#1
  }
  %test = ocl.test [n0 == 1] : i32
  %either = ocl.operator "?:" %test, %a, %chosen : u32
  %flipped = ocl.operator "~" %either : u32
  %larger = ocl.call max %flipped, %b : u32
  %byte = ocl.convert %larger saturate : u8
}
// CHECK:      uint v0 = arg0;
// CHECK-NEXT: uint v1 = arg1;
// CHECK-NEXT: for (int j0 = 0; j0 < n0; ++j0) {
// CHECK-NEXT:     const uint v2 = v0;
// CHECK-NEXT:     v0 = v1;
// CHECK-NEXT:     v1 = v2;
// CHECK-NEXT: }
// CHECK:      uint v3;
// CHECK-NEXT: if (n0 != 3) {
// CHECK:          __asm__ volatile("shfl.sync.bfly.b32 %0, %1, 16, 31, 0xffffffff;" : "=r"(v4) : "r"(v0));
// CHECK-NEXT:     v3 = v4;
// CHECK-NEXT: } else {
// CHECK-NEXT:     v3 = v1;
// CHECK-NEXT: }
// CHECK:      const int v5 = n0 == 1;
// CHECK:      const uint v6 = v5 ? arg0 : v3;
// CHECK:      const uint v7 = ~v6;
// CHECK:      const uint v8 = max(v7, arg1);
// CHECK:      const uchar v9 = convert_uchar_sat(v8);

// -----

// A file's name stays inside its comment.
ocl.kernel names_k0 group 1 {
  ocl.id gid loc("a*/b\0Aint x; ??=*.py":3:1)
  ocl.id lid loc("caf\C3\A9\0D#define":4:1)
}
// CHECK:      // b_int x_ ____.py:3
// CHECK-NEXT: const int gid
// CHECK-NEXT: // caf___define:4
// CHECK-NEXT: const int lid
