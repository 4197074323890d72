// scale.mlir
func.func @scale(%x: !array.nd<f16[n]>, %by: !array.nd<weak f64>) -> !array.nd<f16[n]> {
  %0 = array.multiply %x, %by : f16[n]
  func.return %0 : !array.nd<f16[n]>
}
