builtin.module {
  func.func @smooth(%u: !array.nd<f32[s0]> {array.port = #array.port<name = u>} loc(unknown)) -> (!array.nd<f32[s0]>, !array.nd<i64>) attributes {array.options = #array.options<working_float = f32, explicit = true>, array.sizes = #array.bindings<[s0 = 100]>, array.assumes = #array.conditions<[s0 >= 2]>, array.target = #array.target<name = cpu, cpu = true, double = true, vector_bytes = 64, subnormals = true>} {
    %0 = array.view %u at [d0] : f32[s0 - 2] loc("model.py":22:0)
    %1 = array.view %u at [d0 + 2] : f32[s0 - 2] loc("model.py":22:0)
    %2 = array.add %0, %1 : f32[s0 - 2] loc("model.py":22:0)
    %3 = array.update %u, %2 at [d0 + 1] : f32[s0] loc("model.py":22:0)
    %4 = array.reduce argmax %3 axes [0] : i64 loc("model.py":23:0)
    func.return %3, %4 : !array.nd<f32[s0]>, !array.nd<i64> loc("model.py":20:0)
  } loc("model.py":20:0)
} loc(unknown)
