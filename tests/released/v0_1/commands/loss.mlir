func.func @loss(%gain: !array.nd<f32[n]>, %done: !array.nd<bool[n]>) -> !array.nd<f32> {
  %kept = array.logical_not %done : bool[n]
  %each = array.multiply %gain, %kept : f32[n]
  %total = array.reduce add %each axes [0] : f32
  func.return %total : !array.nd<f32>
}
