// RUN: castwise-opt %s -p dce | filecheck %s

func.func @unused(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %sine = array.sin %x : f32[n]
  %total = array.reduce add %sine axes [0] : f32
  %kept = array.cos %x : f32[n]
  func.return %kept : !array.nd<f32[n]>
}
// CHECK-LABEL: func.func @unused
// CHECK-NEXT: %kept = array.cos %x
// CHECK-NEXT: func.return %kept

func.func @stores_stay(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %out = kernel.alloc : f32[n]
  %spare = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    %idle = kernel.load %x at i : f32
  }
  kernel.launch [] {
    %zero = array.constant 0.0 : f32
    %last = kernel.for [k < n] %zero : f32 (%before: f32) {
      %item = kernel.load %x at k : f32
      kernel.store %before, %out at k
      array.yield %item
    }
  }
  func.return %out : !array.nd<f32[n]>
}
// CHECK-LABEL: func.func @stores_stay
// CHECK-NEXT: %out = kernel.alloc
// CHECK-NEXT: kernel.launch []
// CHECK: %last = kernel.for
// CHECK: kernel.store %before, %out at k

// Kernels and index variables are used by name, and barriers give no value.
ocl.kernel names_k0 group 2 writes [0] (%out: i32[any]) {
  ocl.id gid
  ocl.let [i0 = 2 * gid]
  %idle = ocl.local 2 : f32[any]
  ocl.barrier
  %value = ocl.index i0 : i32
  ocl.store %value, %out at gid
}
// CHECK-LABEL: ocl.kernel names_k0
// CHECK-NEXT: ocl.id gid
// CHECK-NEXT: ocl.let [i0 = 2 * gid]
// CHECK-NEXT: ocl.barrier
