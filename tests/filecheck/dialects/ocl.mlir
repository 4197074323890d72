// RUN: castwise-opt %s | filecheck %s
// RUN: castwise-opt %s | castwise-opt | filecheck %s
// RUN: castwise-opt %s --print-op-generic --print-debuginfo | castwise-opt | filecheck %s

ocl.kernel scale_k0 group 64 sizes 1 writes [1] (%from: u16[any], %to: f32[any], %by: f32) {
  ocl.id gid
  ocl.let [i0 = 4 * gid]
  ocl.if [i0 + 3 < n0] {
    %bits = ocl.load %from at i0 aligned : u16[4]
    %wide = ocl.half %bits : f32[4]
    %rates = ocl.vector %by : f32[4]
    %scaled = ocl.operator "*" %wide, %rates : f32[4]
    %root = ocl.call sqrt %scaled : f32[4]
    %reversed = ocl.swizzle %root pick [3, 2, 1, 0] : f32[4]
    ocl.store %reversed, %to at i0
  }
}
// CHECK-LABEL: ocl.kernel scale_k0 group 64 sizes 1 writes [1] (%from: u16[any], %to: f32[any], %by: f32) {
// CHECK-NEXT: ocl.id gid
// CHECK-NEXT: ocl.let [i0 = 4 * gid]
// CHECK-NEXT: ocl.if [i0 + 3 < n0] {
// CHECK-NEXT: %bits = ocl.load %from at i0 aligned : u16[4]
// CHECK-NEXT: %wide = ocl.half %bits : f32[4]
// CHECK-NEXT: %rates = ocl.vector %by : f32[4]
// CHECK-NEXT: %scaled = ocl.operator "*" %wide, %rates : f32[4]
// CHECK-NEXT: %root = ocl.call sqrt %scaled : f32[4]
// CHECK-NEXT: %reversed = ocl.swizzle %root pick [3, 2, 1, 0] : f32[4]
// CHECK-NEXT: ocl.store %reversed, %to at i0
// CHECK-NEXT: }

ocl.kernel count_k1 group 32 sizes 1 writes [1] wide contract (%in: f32[any], %sum: u32[any]) {
  ocl.id lid
  %shared = ocl.local 32 : u32[any]
  %zero = ocl.constant 0 : u32
  %total = ocl.for [i0 < n0] %zero : u32 (%before: u32) {
    %value = ocl.load %in at i0 when [lid == 0] : f32
    %whole = ocl.convert %value saturate : u32
    %after = ocl.operator "+" %before, %whole : u32
    array.yield %after
  }
  %position = ocl.index lid + 1 : i64
  %first = ocl.test [lid == 0] : i32
  %flag = ocl.reinterpret %first : u32
  %other = ocl.exchange %flag mask 16 : u32
  ocl.store %total, %shared at lid
  ocl.barrier
  ocl.store %other, %sum at 0
}
// CHECK-LABEL: ocl.kernel count_k1 group 32 sizes 1 writes [1] wide contract (%in: f32[any], %sum: u32[any]) {
// CHECK-NEXT: ocl.id lid
// CHECK-NEXT: %shared = ocl.local 32 : u32[any]
// CHECK-NEXT: %zero = ocl.constant 0 : u32
// CHECK-NEXT: %total = ocl.for [i0 < n0] %zero : u32 (%before: u32) {
// CHECK-NEXT: %value = ocl.load %in at i0 when [lid == 0] : f32
// CHECK-NEXT: %whole = ocl.convert %value saturate : u32
// CHECK-NEXT: %after = ocl.operator "+" %before, %whole : u32
// CHECK-NEXT: array.yield %after
// CHECK-NEXT: }
// CHECK-NEXT: %position = ocl.index lid + 1 : i64
// CHECK-NEXT: %first = ocl.test [lid == 0] : i32
// CHECK-NEXT: %flag = ocl.reinterpret %first : u32
// CHECK-NEXT: %other = ocl.exchange %flag mask 16 : u32
// CHECK-NEXT: ocl.store %total, %shared at lid
// CHECK-NEXT: ocl.barrier
// CHECK-NEXT: ocl.store %other, %sum at 0

func.func @host(%x: !array.nd<u16[n]>, %rate: !array.nd<f32> {array.port = #array.port<scalar = true>}) -> !array.nd<u32> {
  %between = ocl.buffer : f32[n]
  %result = ocl.buffer : u32
  ocl.launch scale_k0 %x, %between, %rate items (n floordiv 4) sizes [n] strategy elementwise
  ocl.launch count_k1 %between, %result items 32 sizes [n]
  func.return %result : !array.nd<u32>
}
// CHECK-LABEL: func.func @host(%x: !array.nd<u16[n]>, %rate: !array.nd<f32> {array.port = #array.port<scalar = true>}) -> !array.nd<u32> {
// CHECK-NEXT: %between = ocl.buffer : f32[n]
// CHECK-NEXT: %result = ocl.buffer : u32
// CHECK-NEXT: ocl.launch scale_k0 %x, %between, %rate items (n floordiv 4) sizes [n] strategy elementwise
// CHECK-NEXT: ocl.launch count_k1 %between, %result items 32 sizes [n]
// CHECK-NEXT: func.return %result : !array.nd<u32>

ocl.kernel walk_k0 group 1 writes [0] (%p: i32[any]) {
  %own = ocl.private 2 : i32[any]
  %first = ocl.load %p at 0 : i32
  ocl.while %first {
    %next = ocl.load %own at 1 : i32
    ocl.name j0 %next
    ocl.store %next, %p at j0
    ocl.barrier buffers
    array.yield %next
  }
  ocl.return
}
// CHECK: %own = ocl.private 2 : i32[any]
// CHECK: ocl.while %first {
// CHECK: ocl.name j0 %next
// CHECK: ocl.barrier buffers
// CHECK: ocl.return

ocl.kernel units_k0 group 32 (%p: u16[any]) {
  ocl.id gid
  %words = ocl.local 128 : u32[any]
  %tile = ocl.overlay %words : u16[any]
  ocl.copy %p, %tile at 8 * gid to 8 * gid bytes 16 when [gid < 30]
  ocl.await 0
  %a = ocl.fragments %tile at 8 * gid : u32[4]
  %b = ocl.swizzle %a pick [0, 1] : u32[2]
  %zero = ocl.constant 0.0 : f32[4]
  %sum = ocl.multiply bf16 %a, %b, %zero : f32[4]
  %pair = ocl.swizzle %sum pick [0, 1] : f32[2]
  %bits = ocl.bfloat %pair : u32
}
// CHECK: %tile = ocl.overlay %words : u16[any]
// CHECK-NEXT: ocl.copy %p, %tile at 8 * gid to 8 * gid bytes 16 when [gid < 30]
// CHECK-NEXT: ocl.await 0
// CHECK-NEXT: ocl.fragments %tile at 8 * gid : u32[4]
// CHECK: ocl.multiply bf16 %a, %b, %zero : f32[4]
// CHECK: ocl.bfloat %pair : u32

ocl.kernel counts_k0 group 32 writes [0] (%p: i32[any]) {
  ocl.id gid
  %one = ocl.constant 1 : i32
  %before = ocl.atomic atomic_add %one, %p at gid : i32
}
// CHECK: %before = ocl.atomic atomic_add %one, %p at gid : i32
