// RUN: castwise-opt %s -p cse | filecheck %s

func.func @repeated(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %a = array.sin %x : f32[n]
  %b = array.sin %x : f32[n]
  %sum = array.add %a, %b : f32[n]
  func.return %sum : !array.nd<f32[n]>
}
// CHECK-LABEL: func.func @repeated
// CHECK-NEXT: %a = array.sin %x
// CHECK-NEXT: %sum = array.add %a, %a

func.func @two_zeros() -> (!array.nd<f32>, !array.nd<f32>) {
  %plus = array.constant 0.0 : f32
  %minus = array.constant -0.0 : f32
  func.return %plus, %minus : !array.nd<f32>, !array.nd<f32>
}
// CHECK-LABEL: func.func @two_zeros
// CHECK: func.return %plus, %minus

// The regions differ only in the result type of a cast.
func.func @two_roundings(%x: !array.nd<f32[n]>) -> (!array.nd<f32[n]>, !array.nd<f32[n]>) {
  %first = array.repeat %x times 1 : f32[n] (%i: i32, %a: f32) {
    %narrow = array.cast %a : f16
    %wide = array.cast %narrow : f32
    array.yield %wide
  }
  %second = array.repeat %x times 1 : f32[n] (%j: i32, %b: f32) {
    %narrow = array.cast %b : bf16
    %wide = array.cast %narrow : f32
    array.yield %wide
  }
  func.return %first, %second : !array.nd<f32[n]>, !array.nd<f32[n]>
}
// CHECK-LABEL: func.func @two_roundings
// CHECK: func.return %first, %second

func.func @loads(%x: !array.nd<f32[n]>) -> (!array.nd<f32[n]>, !array.nd<f32[n]>) {
  %out = kernel.alloc : f32[n]
  %other = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    %a = kernel.load %x at i : f32
    %b = kernel.load %x at i : f32
    kernel.store %b, %out at i
    %before = kernel.load %out at i : f32
    %twice = array.add %a, %before : f32
    kernel.store %twice, %out at i
    %after = kernel.load %out at i : f32
    kernel.store %after, %other at i
  }
  func.return %out, %other : !array.nd<f32[n]>, !array.nd<f32[n]>
}
// CHECK-LABEL: func.func @loads
// CHECK-NEXT: %out = kernel.alloc
// CHECK-NEXT: %other = kernel.alloc
// CHECK: %a = kernel.load %x at i
// CHECK-NEXT: kernel.store %a, %out at i
// CHECK: %after = kernel.load %out at i
// CHECK-NEXT: kernel.store %after, %other at i

// Another work-item may have written the element before the barrier.
ocl.kernel barrier_k0 group 2 writes [0] (%out: f32[any]) {
  ocl.id lid
  %shared = ocl.local 2 : f32[any]
  %before = ocl.load %shared at 0 : f32
  ocl.barrier
  %after = ocl.load %shared at 0 : f32
  %change = ocl.operator "-" %after, %before : f32
  ocl.store %change, %out at lid
}
// CHECK-LABEL: ocl.kernel barrier_k0
// CHECK: ocl.operator "-" %after, %before
