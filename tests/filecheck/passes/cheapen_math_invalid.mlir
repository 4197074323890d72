// RUN: castwise-opt %s -p cheapen-math --verify-diagnostics

// expected-error @below {{run promote-types before cheapen-math}}
func.func @implicit(%x: !array.nd<i8[n]>) -> !array.nd<f32[n]> {
  %y = array.sin %x : f32[n]
  func.return %y : !array.nd<f32[n]>
}
