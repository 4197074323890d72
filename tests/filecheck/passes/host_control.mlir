// RUN: castwise-opt %s -p 'schedule{target=nvidia},vectorize,lower-to-opencl' | filecheck %s

// A moving name reaches a kernel by value. One that a kernel does not use leaves its indices narrow.
func.func @moving(%x: !array.nd<f32[n]>, %k: !array.nd<i64>, %go: !array.nd<bool>) -> !array.nd<f32[n]>
    attributes {array.options = #array.options<explicit = true>} {
  %a = kernel.alloc : f32[n]
  kernel.bind [b0 < n] %k
  kernel.steps [t0 < 4611686018427387904] %go {
    %b = kernel.alloc : f32[n]
    kernel.check when [t0 == 9] raises "ValueError: model.py:3: nine"
    kernel.choose %go when [b0 >= 1] {
      kernel.launch [i < n - b0] {
        %v = kernel.load %x at i + b0 : f32
        kernel.store %v, %b at i
      }
      kernel.move %b, %a
    } {
    }
  }
  func.return %a : !array.nd<f32[n]>
}
// CHECK:      ocl.kernel moving_k0
// CHECK-NOT:  wide
// CHECK:      func.func @moving
// CHECK:      kernel.bind [b0 < n] %k
// CHECK-NEXT: kernel.steps [t0 < 4611686018427387904] %go {
// CHECK-NEXT:   %b = ocl.buffer : f32[n]
// CHECK-NEXT:   kernel.check when [t0 == 9] raises
// CHECK-NEXT:   kernel.choose %go when [b0 >= 1] {
// CHECK-NEXT:     ocl.launch moving_k0 {{.*}}b0
// CHECK-NEXT:     kernel.move %b, %a

// The parts of a reduction get room for the most that its extent can be.
func.func @parts(%x: !array.nd<f32[1000000]>) -> !array.nd<f32>
    attributes {array.options = #array.options<explicit = true>} {
  %total = kernel.alloc : f32
  kernel.steps [t0 < 1000000] {
    kernel.launch [] {
      %zero = array.constant 0.0 : f32
      %s = kernel.loop [j < t0] %zero : f32 {
        %v = kernel.load %x at j : f32
        array.yield %v
      } (%l: f32, %r: f32) {
        %t = array.add %l, %r : f32
        array.yield %t
      }
      kernel.store %s, %total at 0
    }
  }
  func.return %total : !array.nd<f32>
}
// CHECK:      func.func @parts
// CHECK:      kernel.steps [t0 < 1000000] {
// CHECK-NEXT:   ocl.buffer : f32[123]
// CHECK-NEXT:   ocl.launch parts_k0
// CHECK-NEXT:   ocl.launch parts_k1

// A launch that has its group keeps it.
func.func @rounds() -> !array.nd<i32> attributes {array.options = #array.options<explicit = true>} {
  %unfinished = kernel.alloc : i32
  kernel.rounds [t0 < 100, t1 < 1000] %unfinished {
    kernel.launch [i < 6] group 3 {
      %one = array.constant 1 : i32
      kernel.store %one, %unfinished at 0 when [t0 < 2, i == 0]
    }
  }
  func.return %unfinished : !array.nd<i32>
}
// CHECK:      ocl.kernel rounds_k0 group 3
// CHECK:      kernel.rounds [t0 < 100, t1 < 1000] %unfinished {
// CHECK-NEXT:   ocl.launch rounds_k0 %unfinished items 6 sizes [t0]
