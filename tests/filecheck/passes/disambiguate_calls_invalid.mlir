// RUN: castwise-opt %s -p 'promote-types,disambiguate-calls{target=mali}' --split-input-file --verify-diagnostics

func.func @double(%x: !array.nd<f32[n]>) -> !array.nd<f64[n]> {
  // expected-error @below {{target mali has no f64[n]; run legalize-f64}}
  %y = array.cast %x : f64[n]
  func.return %y : !array.nd<f64[n]>
}

// -----

// expected-error @below {{run legalize-complex}}
func.func @only_in_the_signature(%z: !array.nd<c64[n]>) -> !array.nd<c64[n]> {
  func.return %z : !array.nd<c64[n]>
}

// -----

func.func @half_function(%x: !array.nd<f16[n]>) -> !array.nd<f16[n]> {
  // expected-error @below {{has no overload for float16; run legalize-half}}
  %y = array.sqrt %x : f16[n]
  func.return %y : !array.nd<f16[n]>
}
