// RUN: castwise-opt %s -p promote-types,fuse --split-input-file --verify-diagnostics

func.func @f(%x: !array.nd<f32[n]>) -> !array.nd<f32[8]> attributes {array.sizes = #array.bindings<[n = 5]>} {
  // expected-error @below {{an index is out of range}}
  %0 = array.view %x at [d0] : f32[8]
  func.return %0 : !array.nd<f32[8]>
}

// -----

func.func @f(%x: !array.nd<f32[n]>) -> !array.nd<f32[2, 3]> attributes {array.sizes = #array.bindings<[n = 5]>} {
  // expected-error @below {{cannot reshape}}
  %0 = array.reshape %x : f32[2, 3]
  func.return %0 : !array.nd<f32[2, 3]>
}
