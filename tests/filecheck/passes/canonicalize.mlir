// RUN: castwise-opt %s -p canonicalize | filecheck %s

func.func @constants(%x: !array.nd<f32>) -> !array.nd<f32> {
  %two = array.constant 2.0 : f32
  %half = array.constant 0.5 : f32
  %one = array.multiply %two, %half : f32
  %same = array.multiply %x, %one : f32
  %minus = array.negative %two : f32
  %result = array.add %same, %minus : f32
  func.return %result : !array.nd<f32>
}
// CHECK-LABEL: func.func @constants
// CHECK-NEXT: %minus = array.constant -2.0 : f32
// CHECK-NEXT: %result = array.add %x, %minus

// Adding 0.0 changes -0.0, and an implicit conversion is the business of promote-types.
func.func @kept(%x: !array.nd<f32>, %k: !array.nd<i8>) -> (!array.nd<f32>, !array.nd<f32>) {
  %zero = array.constant 0.0 : f32
  %one = array.constant 1.0 : f32
  %sum = array.add %x, %zero : f32
  %product = array.multiply %k, %one : f32
  func.return %sum, %product : !array.nd<f32>, !array.nd<f32>
}
// CHECK-LABEL: func.func @kept
// CHECK: func.return %sum, %product

func.func @views(%x: !array.nd<f32[n, 6]>) -> (!array.nd<f32[3, n]>, !array.nd<f32[n, 6]>) {
  %turned = array.view %x at [d1, d0] : f32[6, n]
  %odd = array.view %turned at [2 * d0 + 1, d1] : f32[3, n]
  %flat = array.reshape %x : f32[6 * n]
  %back = array.reshape %flat : f32[n, 6]
  func.return %odd, %back : !array.nd<f32[3, n]>, !array.nd<f32[n, 6]>
}
// CHECK-LABEL: func.func @views
// CHECK-NEXT: %odd = array.view %x at [d1, 2 * d0 + 1] : f32[3, n]
// CHECK-NEXT: func.return %odd, %x

func.func @in_a_kernel(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %out = kernel.alloc : f32[n]
  kernel.launch [i < n] {
    %item = kernel.load %x at i : f32
    %bits = array.bitcast %item : u32
    %back = array.bitcast %bits : f32
    kernel.store %back, %out at i
  }
  func.return %out : !array.nd<f32[n]>
}
// CHECK-LABEL: func.func @in_a_kernel
// CHECK: %item = kernel.load %x at i
// CHECK-NEXT: kernel.store %item, %out at i
