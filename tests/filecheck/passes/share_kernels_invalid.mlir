// RUN: castwise-opt %s -p share-kernels --verify-diagnostics

// expected-error @below {{run fuse before share-kernels}}
func.func @early(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %0 = array.negative %x : f32[n]
  func.return %0 : !array.nd<f32[n]>
}
