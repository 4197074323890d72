// RUN: castwise-opt %s -p promote-types,legalize-complex --verify-diagnostics

func.func @gradient(%z: !array.nd<c64[n]>) -> !array.nd<c64[n]> {
  // expected-error @below {{cannot be legalized; run differentiate first}}
  %w = array.watch %z tag 0 : c64[n]
  func.return %w : !array.nd<c64[n]>
}
