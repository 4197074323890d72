// RUN: castwise-opt %s --split-input-file --verify-diagnostics -p convert-to-array

func.func @f() {
  // expected-error @below {{cannot convert 'memref.alloc'}}
  %m = memref.alloc() : memref<4xf32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{cannot convert 'arith.remf'}}
  %r = arith.remf %x, %x : f32
  return
}

// -----

func.func @f(%c: i1) {
  %no = arith.constant false
  scf.if %no {
  // expected-error @below {{cannot convert 'affine.for'}}
  affine.for %i = 0 to 4 {
  }
  }
  return
}

// -----

func.func @f() {
  // expected-error @below {{cannot convert 'cf.br'}}
  cf.br ^next
  ^next:
  return
}

// -----

func.func @f(%x: f32, %m: memref<4xf32>) {
  // expected-error @below {{in 'linalg.fill': cannot convert the type memref<4xf32>}}
  linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)
  return
}

// -----

func.func @f(%x: vector<4xf32>) {
  // expected-error @below {{in 'arith.addf': cannot convert the type vector<4xf32>}}
  %r = arith.addf %x, %x : vector<4xf32>
  return
}

// -----

func.func @f(%x: i8) {
  // expected-error @below {{cannot convert the type i4}}
  %r = arith.trunci %x : i8 to i4 loc(unknown)
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{cannot convert the type tensor<*xf32>}}
  %r = tensor.cast %x : tensor<4xf32> to tensor<*xf32>
  return
}

// -----

// expected-error @below {{a tensor with an encoding is not dense}}
func.func @f(%x: tensor<4xf32, "sparse">) {
  return
}

// -----

func.func @f() {
  // expected-error @below {{of @f, which is recursive}}
  func.call @f() : () -> ()
  return
}

// -----

func.func @f() {
  // expected-error @below {{of @outside, which has no body to inline}}
  func.call @outside() : () -> ()
  return
}
func.func private @outside()

// -----

func.func @f(%x: f32) {
  // expected-error @below {{'arith.negf' uses a value that is not in scope}}
  %a = arith.negf %b : f32
  %b = arith.negf %x : f32
  return
}

// -----

func.func @f(%x: f32, %y: f64) {
  // expected-error @below {{'arith.addf' is malformed}}
  %r = "arith.addf"(%x, %y) : (f32, f64) -> f32
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{must have one shape}}
  %r = arith.fptosi %x : tensor<4xf32> to tensor<5xi32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{cannot make f16 of f32}}
  %r = arith.extf %x : f32 to f16
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{with the rounding mode downward}}
  %r = arith.truncf %x {roundingmode = 1 : i32} : f32 to f16
  return
}

// -----

func.func @f() {
  // expected-error @below {{these are more bits than f16 has}}
  %r = arith.constant dense<0x7F800000> : tensor<2xf16>
  return
}

// -----

func.func @f() {
  // expected-error @below {{write it as dense<...>}}
  %r = arith.constant dense_resource<elided> : tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  %c = arith.cmpf olt, %x, %x : tensor<4xf32>
  // expected-error @below {{takes a comparison of tensors for one i1}}
  scf.if %c {
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{in 'tensor.extract_slice': an index is out of range}}
  %r = tensor.extract_slice %x[2] [3] [1] : tensor<4xf32> to tensor<3xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs 1 dynamic sizes, not 0}}
  %r = tensor.empty() : tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  %s = arith.constant dense<[2, 3]> : tensor<2xi32>
  // expected-error @below {{the number of elements changes: 4 is not 6}}
  %r = tensor.reshape %x(%s) : (tensor<4xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{the operands' shapes do not fit together: 2 is not 3}}
  %r = linalg.matmul ins(%a, %a : tensor<2x3xf32>, tensor<2x3xf32>) outs(%a : tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{no operand gives the extent of loop 1}}
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]} outs(%x : tensor<4xf32>) {
  ^bb0(%o: f32):
    linalg.yield %o : f32
  } -> tensor<4xf32>
  return
}

// -----

func.func @f(%n: index) {
  %c0 = arith.constant 0 : index
  // expected-error @below {{a loop's step must be positive}}
  scf.for %i = %c0 to %n step %c0 {
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %n: index) {
  %c1 = arith.constant 1 : index
  %start = tensor.cast %x : tensor<4xf32> to tensor<?xf32>
  // expected-error @below {{changes its shape, and not by a constant}}
  %r = scf.for %i = %c1 to %n step %c1 iter_args(%v = %start) -> (tensor<?xf32>) {
    %twice = tensor.concat dim(0) %v, %v : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %twice : tensor<?xf32>
  }
  return
}
