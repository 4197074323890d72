// RUN: castwise-opt %s --split-input-file -p convert-to-array | filecheck %s

// Extents that must agree get one name, and the initial value of `outs` is added.
// CHECK-LABEL: func.func @product(%a: !array.nd<f32[s0, s1]>, %b: !array.nd<f32[s1, 8]>, %c: !array.nd<f32[s0, 8]>)
// CHECK-NEXT: %0 = array.view %b at [d1, d0] : f32[8, s1]
// CHECK-NEXT: %1 = array.contract %a, %0 left [0, 2] right [1, 2] : f32[s0, 8]
// CHECK-NEXT: %2 = array.add %c, %1 : f32[s0, 8]
// CHECK-NEXT: func.return %2
func.func @product(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x8xf32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// -----

// A call is inlined, and its private function dropped. Unsigned ops cast.
// CHECK-LABEL: func.func @caller(%x: !array.nd<i32[4]>)
// CHECK-NEXT: %0 = array.cast %x : u32[4]
// CHECK-NEXT: %1 = array.right_shift %0, %0 : u32[4]
// CHECK-NEXT: %2 = array.cast %1 : i32[4]
// CHECK-NOT: @helper
func.func @caller(%x: tensor<4xi32>) -> tensor<4xi32> {
  %r = func.call @helper(%x) : (tensor<4xi32>) -> tensor<4xi32>
  return %r : tensor<4xi32>
}
func.func private @helper(%x: tensor<4xi32>) -> tensor<4xi32> {
  %r = arith.shrui %x, %x : tensor<4xi32>
  return %r : tensor<4xi32>
}

// -----

// A strided window is a view.
// CHECK-LABEL: func.func @pool
// CHECK-NEXT: %0 = array.view %x at [2 * d0 + d1] : i32[4, 3]
// CHECK-NEXT: %1 = array.reduce maximum %0 axes [1] : i32[4]
// CHECK-NEXT: %2 = array.maximum %start, %1 : i32[4]
func.func @pool(%x: tensor<9xi32>, %window: tensor<3xi32>, %start: tensor<4xi32>) -> tensor<4xi32> {
  %r = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (2 * i + k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x, %window : tensor<9xi32>, tensor<3xi32>) outs(%start : tensor<4xi32>) {
  ^bb0(%a: i32, %unused: i32, %o: i32):
    %m = arith.maxsi %a, %o : i32
    linalg.yield %m : i32
  } -> tensor<4xi32>
  return %r : tensor<4xi32>
}

// -----

// Any other combiner keeps its order, in a loop over the reduced axis alone.
// CHECK-LABEL: func.func @alternating
// CHECK-NEXT: %0 = array.loop [t0 < s1] %start : f32[s0] (%1: f32[s0]) {
// CHECK-NEXT: %2 = array.view %x at [d0, t0] : f32[s0]
// CHECK-NEXT: %3 = array.subtract %2, %1 : f32[s0]
// CHECK-NEXT: array.yield %3
func.func @alternating(%x: tensor<?x?xf32>, %start: tensor<?xf32>) -> tensor<?xf32> {
  %r = linalg.reduce ins(%x : tensor<?x?xf32>) outs(%start : tensor<?xf32>) dimensions = [1]
    (%a: f32, %o: f32) {
      %d = arith.subf %a, %o : f32
      linalg.yield %d : f32
    }
  return %r : tensor<?xf32>
}

// -----

// A loop stays one, and an index that its bounds prove needs no check.
// CHECK-LABEL: func.func @odd_sum
// CHECK: array.loop [t0 < 500] %start : f32
// CHECK-NEXT: array.view %x at [2 * t0 + 1] : f32
func.func @odd_sum(%x: tensor<1000xf32>, %start: f32) -> f32 {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %end = arith.constant 1000 : index
  %r = scf.for %i = %c1 to %end step %c2 iter_args(%total = %start) -> (f32) {
    %v = tensor.extract %x[%i] : tensor<1000xf32>
    %next = arith.addf %total, %v : f32
    scf.yield %next : f32
  }
  return %r : f32
}

// -----

// An offset from data is checked, and then clamped.
// CHECK-LABEL: func.func @window
// CHECK: array.check %{{.*}} raises "IndexError: {{.*}}convert_to_array.mlir:{{[0-9]+}}: an index is out of range"
// CHECK-NEXT: array.bind [b0 < s0 + 1] %at
// CHECK-NEXT: array.check raises "IndexError: {{.*}}" when [b0 + 3 >= s0]
// CHECK-NEXT: array.view %x at [b0 + d0] : f32[4]
func.func @window(%x: tensor<?xf32>, %at: index) -> tensor<4xf32> {
  %r = tensor.extract_slice %x[%at] [4] [1] : tensor<?xf32> to tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

// A splat is a constant, and any other dense value an argument that the caller need not pass.
// CHECK-LABEL: func.func @constants(%0: !array.nd<f16[2]> {array.port = #array.port<name = dense0, data = "00000080">})
// CHECK-NEXT: array.constant -inf : f32[4096, 4096]
func.func @constants() -> (tensor<4096x4096xf32>, tensor<2xf16>) {
  %low = arith.constant dense<0xFF800000> : tensor<4096x4096xf32>
  %zeros = arith.constant dense<[0.0, -0.0]> : tensor<2xf16>
  return %low, %zeros : tensor<4096x4096xf32>, tensor<2xf16>
}
