// RUN: castwise-opt %s -p bind-scalars --split-input-file --verify-diagnostics

// expected-error @below {{run promote-types before bind-scalars}}
func.func @f(%rate: !array.nd<weak f64>) {
  func.return
}
