"builtin.module"() ({
  "func.func"() <{sym_name = "lookup", function_type = (!array.nd<i32[s0]>, !array.nd<i32[s1]>) -> (!array.nd<i64[s1]>, !array.nd<bool>), arg_attrs = [{array.port = #array.port<name = table>}, {array.port = #array.port<name = index>}], res_attrs = [{}, {array.port = #array.port<raises = "IndexError: model.py:27: an index is out of bounds">}]}> ({
  ^bb0(%table: !array.nd<i32[s0]>, %index: !array.nd<i32[s1]>):
    %0 = "array.cast"(%index) <{why = #array.text<"the function computes in this dtype">}> : (!array.nd<i32[s1]>) -> !array.nd<i64[s1]>
    %1 = "array.index"() <{value = #array.expr<s0>}> : () -> !array.nd<i64>
    %2 = "array.constant"() <{value = #array.literal<0>}> : () -> !array.nd<i64[s1]>
    %3 = "array.less"(%0, %2) : (!array.nd<i64[s1]>, !array.nd<i64[s1]>) -> !array.nd<bool[s1]>
    %4 = "array.broadcast"(%1) : (!array.nd<i64>) -> !array.nd<i64[s1]>
    %5 = "array.add"(%0, %4) : (!array.nd<i64[s1]>, !array.nd<i64[s1]>) -> !array.nd<i64[s1]>
    %6 = "array.where"(%3, %5, %0) : (!array.nd<bool[s1]>, !array.nd<i64[s1]>, !array.nd<i64[s1]>) -> !array.nd<i64[s1]>
    %7 = "array.less"(%6, %2) : (!array.nd<i64[s1]>, !array.nd<i64[s1]>) -> !array.nd<bool[s1]>
    %8 = "array.greater_equal"(%6, %4) : (!array.nd<i64[s1]>, !array.nd<i64[s1]>) -> !array.nd<bool[s1]>
    %9 = "array.bitwise_or"(%7, %8) : (!array.nd<bool[s1]>, !array.nd<bool[s1]>) -> !array.nd<bool[s1]>
    %10 = "array.reduce"(%9) <{kind = #array.text<logical_or>, axes = #array.ints<[0]>}> : (!array.nd<bool[s1]>) -> !array.nd<bool>
    %11 = "array.view"(%table) <{at = #array.exprs<[d1]>}> : (!array.nd<i32[s0]>) -> !array.nd<i32[1, s0]>
    %12 = "array.view"(%6) <{at = #array.exprs<[d0]>}> : (!array.nd<i64[s1]>) -> !array.nd<i64[s1, 1]>
    %13 = "array.gather"(%11, %12) <{axis = #array.int<1>}> : (!array.nd<i32[1, s0]>, !array.nd<i64[s1, 1]>) -> !array.nd<i32[s1, 1]>
    %14 = "array.view"(%13) <{at = #array.exprs<[d0, 0]>}> : (!array.nd<i32[s1, 1]>) -> !array.nd<i32[s1]>
    %15 = "array.constant"() <{value = #array.literal<3>}> : () -> !array.nd<i32[s1]>
    %16 = "array.floor_divide"(%14, %15) : (!array.nd<i32[s1]>, !array.nd<i32[s1]>) -> !array.nd<i32[s1]>
    %17 = "array.cast"(%16) <{why = #array.text<"the function computes in this dtype">}> : (!array.nd<i32[s1]>) -> !array.nd<i64[s1]>
    %18 = "array.scan"(%17) <{kind = #array.text<add>, axis = #array.int<0>}> : (!array.nd<i64[s1]>) -> !array.nd<i64[s1]>
    "func.return"(%18, %10) : (!array.nd<i64[s1]>, !array.nd<bool>) -> ()
  }) {array.options = #array.options<working_float = f64, explicit = true>, array.sizes = #array.bindings<[s0 = 16, s1 = 40]>, array.target = #array.target<>} : () -> ()
}) : () -> ()
