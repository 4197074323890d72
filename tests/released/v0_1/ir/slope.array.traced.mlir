builtin.module {
  func.func @cubes(%w: !array.nd<f32[s0]> {array.port = #array.port<name = w>}, %x: !array.nd<f32[s1, s0]> {array.port = #array.port<name = x>}) -> !array.nd<f32[s0]> attributes {array.options = #array.options<working_float = f32>, array.sizes = #array.bindings<[s0 = 4, s1 = 3]>} {
    %0 = array.watch %w tag 2 : f32[s0]
    %1 = array.multiply %0, %x : f32[s1, s0]
    %2 = array.constant 3 : weak i64
    %3 = array.power %1, %2 : f32[s1, s0]
    %4 = array.reduce add %3 axes [0, 1] : f32
    %5 = array.constant 1.0 : f32
    %6 = array.vjp %4, %5, %0 : f32[s0]
    func.return %6 : !array.nd<f32[s0]>
  }
}
