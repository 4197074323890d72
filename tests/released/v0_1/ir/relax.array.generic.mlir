"builtin.module"() ({
  "func.func"() <{sym_name = "relax", function_type = (!array.nd<f32[s0]>, !array.nd<weak f64>) -> (!array.nd<f32>, !array.nd<f32[s0]>), arg_attrs = [{array.port = #array.port<name = u>}, {array.port = #array.port<name = rate>}], res_attrs = [{}, {array.port = #array.port<writes = 0>}]}> ({
  ^bb0(%u: !array.nd<f32[s0]>, %rate: !array.nd<weak f64>):
    %0 = "array.view"(%u) <{at = #array.exprs<[d0]>}> : (!array.nd<f32[s0]>) -> !array.nd<f32[s0 - 2]>
    %1 = "array.view"(%u) <{at = #array.exprs<[d0 + 2]>}> : (!array.nd<f32[s0]>) -> !array.nd<f32[s0 - 2]>
    %2 = "array.subtract"(%0, %1) : (!array.nd<f32[s0 - 2]>, !array.nd<f32[s0 - 2]>) -> !array.nd<f32[s0 - 2]>
    %3 = "array.cast"(%rate) : (!array.nd<weak f64>) -> !array.nd<f32>
    %4 = "array.broadcast"(%3) : (!array.nd<f32>) -> !array.nd<f32[s0 - 2]>
    %5 = "array.multiply"(%4, %2) : (!array.nd<f32[s0 - 2]>, !array.nd<f32[s0 - 2]>) -> !array.nd<f32[s0 - 2]>
    %6 = "array.view"(%u) <{at = #array.exprs<[d0 + 1]>}> : (!array.nd<f32[s0]>) -> !array.nd<f32[s0 - 2]>
    %7 = "array.add"(%6, %5) : (!array.nd<f32[s0 - 2]>, !array.nd<f32[s0 - 2]>) -> !array.nd<f32[s0 - 2]>
    %8 = "array.update"(%u, %7) <{at = #array.exprs<[d0 + 1]>}> : (!array.nd<f32[s0]>, !array.nd<f32[s0 - 2]>) -> !array.nd<f32[s0]>
    %9 = "array.constant"() <{value = #array.literal<0.0>}> : () -> !array.nd<f32[s0]>
    %10 = "array.less"(%8, %9) : (!array.nd<f32[s0]>, !array.nd<f32[s0]>) -> !array.nd<bool[s0]>
    %11 = "array.where"(%10, %9, %8) : (!array.nd<bool[s0]>, !array.nd<f32[s0]>, !array.nd<f32[s0]>) -> !array.nd<f32[s0]>
    %12 = "array.reduce"(%11) <{kind = #array.text<maximum>, axes = #array.ints<[0]>}> : (!array.nd<f32[s0]>) -> !array.nd<f32>
    "func.return"(%12, %11) : (!array.nd<f32>, !array.nd<f32[s0]>) -> ()
  }) {array.options = #array.options<working_float = f32, explicit = true>, array.sizes = #array.bindings<[s0 = 20]>, array.assumes = #array.conditions<[s0 >= 2]>, array.target = #array.target<faults = "decode_f16.u16 encode_f16.f32">} : () -> ()
}) : () -> ()
