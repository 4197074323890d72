// RUN: castwise-opt %s -p legalize-half --split-input-file --verify-diagnostics

// expected-error @below {{run promote-types before legalize-half}}
func.func @implicit(%x: !array.nd<f16[n]>) -> !array.nd<f16[n]> {
  func.return %x : !array.nd<f16[n]>
}

// -----

func.func @complex32(%z: !array.nd<c32[n]>) -> !array.nd<f16[n]>
    attributes {array.options = #array.options<explicit = true>} {
  // expected-error @below {{run legalize-complex before legalize-half}}
  %y = array.absolute %z : f16[n]
  func.return %y : !array.nd<f16[n]>
}
