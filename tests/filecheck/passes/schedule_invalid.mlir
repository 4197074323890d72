// RUN: castwise-opt %s -p promote-types,schedule --split-input-file --verify-diagnostics

// expected-error @below {{run fuse before schedule}}
func.func @f(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %0 = array.exp %x : f32[n]
  func.return %0 : !array.nd<f32[n]>
}
