// RUN: castwise-opt %s -p promote-types,legalize-f64 --split-input-file --verify-diagnostics

func.func @required(%x: !array.nd<f64[n]>) -> !array.nd<f64[n]> attributes {array.options = #array.options<fp64 = "require">} {
  // expected-error @below {{'minimal' has no double}}
  %y = array.sqrt %x : f64[n]
  func.return %y : !array.nd<f64[n]>
}

// -----

func.func @huge() -> !array.nd<f64> {
  // expected-error @below {{the constant 1e+100 is too large}}
  %c = array.constant 1.0e+100 : f64
  func.return %c : !array.nd<f64>
}

// -----

func.func @not_emulated(%x: !array.nd<f64[n]>) -> !array.nd<f64[n]> attributes {array.options = #array.options<fp64 = "emulate">} {
  // expected-error @below {{gammaln has no emulation for float64}}
  %y = array.gammaln %x : f64[n]
  func.return %y : !array.nd<f64[n]>
}

// -----

func.func @still_complex(%z: !array.nd<c128[n]>) -> !array.nd<c128[n]> {
  // expected-error @below {{run legalize-complex before legalize-f64}}
  %y = array.exp %z : c128[n]
  func.return %y : !array.nd<c128[n]>
}
