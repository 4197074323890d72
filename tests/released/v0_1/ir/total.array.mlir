builtin.module {
  func.func @total(%x: !array.nd<f32[s0]> {array.port = #array.port<name = x>} loc(unknown), %gain: !array.nd<weak f64> {array.port = #array.port<name = gain>} loc(unknown)) -> !array.nd<f32> attributes {array.options = #array.options<working_float = f32, explicit = true>, array.sizes = #array.bindings<[s0 = 100000]>, array.target = #array.target<name = "apple-m", max_group = 256, fma = true>} {
    %0 = array.cast %gain : f32 loc("saved_functions.py":59:0)
    %1 = array.broadcast %0 : f32[s0] loc("saved_functions.py":59:0)
    %2 = array.multiply %x, %1 : f32[s0] loc("saved_functions.py":59:0)
    %3 = array.reduce add %2 axes [0] : f32 loc("saved_functions.py":59:0)
    func.return %3 : !array.nd<f32> loc("saved_functions.py":58:0)
  } loc("saved_functions.py":58:0)
} loc(unknown)
