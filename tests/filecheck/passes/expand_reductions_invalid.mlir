// RUN: castwise-opt %s -p expand-reductions --split-input-file --verify-diagnostics

// expected-error @below {{run promote-types before expand-reductions}}
func.func @f(%x: !array.nd<f16[n]>) -> !array.nd<f16> {
  %0 = array.reduce add %x axes [0] : f16
  func.return %0 : !array.nd<f16>
}
