// RUN: castwise-opt %s -p 'lower-to-opencl{target=minimal}' --split-input-file --verify-diagnostics

func.func @f() -> !array.nd<f32> {
  %out = kernel.alloc : f32
  // expected-error @below {{run schedule first}}
  kernel.launch [] {
    %one = array.constant 1.0 : f32
    kernel.store %one, %out at 0
  }
  func.return %out : !array.nd<f32>
}

// -----

func.func @f() -> !array.nd<f64> {
  %out = kernel.alloc : f64
  kernel.launch [] group 1 {
    // expected-error @below {{gives f64, which the target minimal lacks}}
    %one = array.constant 1.0 : f64
    kernel.store %one, %out at 0
  }
  func.return %out : !array.nd<f64>
}

// -----

func.func @f(%x: !array.nd<f32>) -> !array.nd<f32> {
  %out = kernel.alloc : f32
  kernel.launch [] group 1 {
    %v = kernel.load %x at 0 : f32
    // expected-error @below {{run disambiguate-calls first}}
    %s = array.sign %v : f32
    kernel.store %s, %out at 0
  }
  func.return %out : !array.nd<f32>
}
