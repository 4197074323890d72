builtin.module {
  func.func @cubes(%w: !array.nd<f32[s0]> {array.port = #array.port<name = w>} loc(unknown), %x: !array.nd<f32[s1, s0]> {array.port = #array.port<name = x>} loc(unknown)) -> !array.nd<f32[s0]> attributes {array.options = #array.options<working_float = f32, explicit = true>, array.sizes = #array.bindings<[s0 = 4, s1 = 3]>, array.target = #array.target<faults = "decode_f16.u16 encode_f16.f32">} {
    %0 = array.broadcast %w : f32[s1, s0] loc("saved_functions.py":34:0)
    %1 = array.multiply %0, %x : f32[s1, s0] loc("saved_functions.py":34:0)
    %2 = array.constant 3.0 : f32[s1, s0] loc("saved_functions.py":34:0)
    %3 = array.constant 2.0 : f32[s1, s0] loc("saved_functions.py":34:0)
    %4 = array.power %1, %3 : f32[s1, s0] loc("saved_functions.py":34:0)
    %5 = array.multiply %2, %4 : f32[s1, s0] loc("saved_functions.py":34:0)
    %6 = array.multiply %5, %x : f32[s1, s0] loc("saved_functions.py":34:0)
    %7 = array.reduce add %6 axes [0] : f32[s0] loc("saved_functions.py":34:0)
    func.return %7 : !array.nd<f32[s0]> loc("saved_functions.py":33:0)
  } loc("saved_functions.py":33:0)
} loc(unknown)
