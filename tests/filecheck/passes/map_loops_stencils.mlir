// RUN: castwise-opt %s -p 'map-loops{target=nvidia}' | filecheck %s

// The ends stay as they are, and %x is only read.
func.func @rod(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> attributes {array.options = #array.options<explicit = true>, array.sizes = #array.bindings<[n = 4000000]>} {
  %u = kernel.alloc : f32[n]
  kernel.steps [t0 < 50] {
    %inner = kernel.alloc : f32[n - 2]
    kernel.launch [i < n - 2] {
      %a = kernel.load %u at i position [i] : f32
      %b = kernel.load %x at i + 1 position [i + 1] : f32
      %c = array.add %a, %b : f32
      kernel.store %c, %inner at i position [i]
    }
    kernel.launch [i < n - 2] {
      %d = kernel.load %inner at i position [i] : f32
      kernel.store %d, %u at i + 1 position [i + 1]
    }
  }
  func.return %u : !array.nd<f32[n]>
}
// CHECK-LABEL: @rod
// CHECK: kernel.stencil [t0 < 50]
// CHECK-DAG: kernel.load %x at i0 : f32
// CHECK-DAG: kernel.neighbour %{{.*}} by [-1]
// CHECK: kernel.test [i0 - 1 >= 0, i0 - 1 < n - 2]
// CHECK-NEXT: array.where

// Every point reads the first one.
func.func @far(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> attributes {array.options = #array.options<explicit = true>, array.sizes = #array.bindings<[n = 4000000]>} {
  %u = kernel.alloc : f32[n]
  kernel.steps [t0 < 50] {
    %new = kernel.alloc : f32[n]
    kernel.launch [i < n] {
      %a = kernel.load %u at wrap(i + 1, n) position [wrap(i + 1, n)] : f32
      %b = kernel.load %u at 0 position [0] : f32
      %c = array.add %a, %b : f32
      kernel.store %c, %new at i position [i]
    }
    kernel.move %new, %u
  }
  func.return %u : !array.nd<f32[n]>
}
// CHECK-LABEL: @far
// CHECK-NOT: kernel.stencil
// CHECK: kernel.steps [t0 < 50]
