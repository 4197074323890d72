builtin.module {
  func.func @mixed(%h: !array.nd<f16[s0, s1]> {array.port = #array.port<name = h>}, %z: !array.nd<c64[s0, s1]> {array.port = #array.port<name = z>}, %gain: !array.nd<weak f64> {array.port = #array.port<name = gain>}) -> (!array.nd<f32[s0]>, !array.nd<f16[s0, s1]>) attributes {array.options = #array.options<working_float = f32>, array.sizes = #array.bindings<[s0 = 3, s1 = 8]>} {
    %0 = array.constant 0 : weak i64
    %1 = array.maximum %h, %0 : f16[s0, s1]
    %2 = array.square %1 : f16[s0, s1]
    %3 = array.multiply %z, %z : c64[s0, s1]
    %4 = array.imag %3 : f32[s0, s1]
    %5 = array.multiply %2, %4 : f32[s0, s1]
    %6 = array.multiply %5, %gain : f32[s0, s1]
    %7 = array.reduce add %6 axes [1] : f32[s0]
    %8 = array.add %h, %h : f16[s0, s1]
    func.return %7, %8 : !array.nd<f32[s0]>, !array.nd<f16[s0, s1]>
  }
}
