// RUN: castwise-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: !array.nd<f32>) -> !array.nd<f32> attributes {array.level = #array.text<kernel>} {
  // expected-error @below {{'array.negative' is not allowed here}}
  %0 = array.negative %x : f32
  func.return %0 : !array.nd<f32>
}

// -----

// expected-error @below {{a level is one of array, kernel, ocl}}
func.func @f() attributes {array.level = #array.text<llvm>} {
  func.return
}
