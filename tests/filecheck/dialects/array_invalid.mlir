// RUN: castwise-opt %s --split-input-file --verify-diagnostics

func.func @unknown_op(%x: !array.nd<f32[n]>) {
  // expected-error @below {{Operation array.frobnicate is not registered}}
  %0 = array.frobnicate %x : f32[n]
  func.return
}

// -----

func.func @unknown_dtype(%x: !array.nd<f32[n]>) {
  // expected-error @below {{expected a dtype: one of bool, i8}}
  %0 = array.cast %x : float[n]
  func.return
}

// -----

func.func @use_before_definition(%x: !array.nd<f32[n]>) {
  // expected-error @below {{%1 is not defined before this use}}
  %0 = array.sin %1 : f32[n]
  %1 = array.cos %x : f32[n]
  func.return
}

// -----

func.func @generic_use_before_definition(%x: !array.nd<f32[n]>) {
  // expected-error @below {{uses a value that is not in scope}}
  %0 = "array.sin"(%1) : (!array.nd<f32[n]>) -> !array.nd<f32[n]>
  %1 = array.cos %x : f32[n]
  func.return
}

// -----

func.func @operand_count(%x: !array.nd<f32[n]>) {
  // expected-error @below {{'array.add' takes 2 operand(s), not 1}}
  %0 = array.add %x : f32[n]
  func.return
}

// -----

func.func @invented_precision(%z: !array.nd<c64[n]>) {
  // expected-error @below {{gives c64[n] here, not c128[n]}}
  %0 = array.exp %z : c128[n]
  func.return
}

// -----

func.func @shapes_differ(%x: !array.nd<f32[3]>, %y: !array.nd<f32[4]>) {
  // expected-error @below {{broadcast}}
  %0 = array.add %x, %y : f32[4]
  func.return
}

// -----

func.func @no_loop(%x: !array.nd<f32[n]>) {
  // expected-error @below {{invert}}
  %0 = array.invert %x : f32[n]
  func.return
}

// -----

func.func @implicit_after_promotion(%x: !array.nd<f32[n]>, %h: !array.nd<f16[n]>)
    attributes {array.options = #array.options<explicit = true>} {
  // expected-error @below {{converts f16[n] implicitly}}
  %0 = array.add %x, %h : f32[n]
  func.return
}

// -----

func.func @constant_too_large() {
  // expected-error @below {{cannot hold 300 in uint8}}
  %0 = array.constant 300 : u8
  func.return
}

// -----

func.func @bit_pattern() {
  // expected-error @below {{write a constant in decimal, or as inf or nan}}
  %0 = array.constant 0x7F800000 : f32
  func.return
}

// -----

func.func @extent_too_large(%x: !array.nd<f32[n]>) {
  // expected-error @below {{does not fit in 64 bits}}
  %0 = array.constant 1.0 : f32[4294967296 * 4294967296 * n]
  func.return
}

// -----

func.func @unbound_extent(%x: !array.nd<f32[n]>) {
  // expected-error @below {{'k' is neither an argument's extent nor a loop variable}}
  %0 = array.constant 1.0 : f32[k]
  func.return
}

// -----

func.func @cast_reshapes(%x: !array.nd<f32[n]>) {
  // expected-error @below {{cannot change the shape}}
  %0 = array.cast %x : f16[n, 1]
  func.return
}

// -----

func.func @bitcast_width(%x: !array.nd<f32[n]>) {
  // expected-error @below {{cannot change the width}}
  %0 = array.bitcast %x : i64[n]
  func.return
}

// -----

func.func @view_outside(%x: !array.nd<f32[n]>) {
  // expected-error @below {{has index d0 + 1 outside an extent of n}}
  %0 = array.view %x at [d0 + 1] : f32[n]
  func.return
}

// -----

func.func @view_not_affine(%x: !array.nd<f32[n]>) {
  // expected-error @below {{needs an affine index}}
  %0 = array.view %x at [d0 * d0] : f32[2]
  func.return
}

// -----

func.func @view_divides_by_zero(%x: !array.nd<f32[n]>) {
  // expected-error @below {{needs an affine index, not (2 floordiv d0)}}
  %0 = array.view %x at [2 floordiv d0] : f32[n]
  func.return
}

// -----

func.func @update_twice(%x: !array.nd<f32[n]>, %y: !array.nd<f32[m]>) {
  // expected-error @below {{may write an element twice}}
  %0 = array.update %x, %y at [0] : f32[n]
  func.return
}

// -----

func.func @reshape_count(%x: !array.nd<f32[6]>) {
  // expected-error @below {{cannot change the number of elements}}
  %0 = array.reshape %x : f32[2, 4]
  func.return
}

// -----

func.func @gather_with_floats(%x: !array.nd<f32[n]>) {
  // expected-error @below {{needs i32 or i64 indices}}
  %0 = array.gather %x, %x axis 0 : f32[n]
  func.return
}

// -----

func.func @axis_out_of_range(%x: !array.nd<f32[n, m]>) {
  // expected-error @below {{needs increasing axes below 2}}
  %0 = array.reduce add %x axes [2] : f32[n, m]
  func.return
}

// -----

func.func @order_matters(%x: !array.nd<f32[n]>) {
  // expected-error @below {{cannot combine with 'subtract'}}
  %0 = array.reduce subtract %x axes [0] : f32
  func.return
}

// -----

func.func @region_is_closed(%x: !array.nd<f32[n]>, %s: !array.nd<f32>) {
  %0 = array.fold %x, %s axes [0] : f32 (%a: f32, %b: f32) {
    // expected-error @below {{uses a value that is not in scope}}
    %1 = array.add %a, %s : f32
    array.yield %1
  }
  func.return
}

// -----

func.func @weak_view(%rate: !array.nd<weak f64>) {
  // expected-error @below {{cannot take or give a weak value}}
  %0 = array.broadcast %rate : f64[2]
  func.return
}

// -----

func.func @wrong_result(%x: !array.nd<f32[n]>) -> !array.nd<f16[n]> {
  // expected-error @below {{the returned types differ from the function's signature}}
  func.return %x : !array.nd<f32[n]>
}

// -----

// expected-error @below {{expected a type !array.nd}}
func.func @builtin_type(%x: tensor<4xf32>, %y: !array.nd<f32>) {
  func.return
}

// -----

// expected-error @below {{fp64 must be one of}}
func.func @bad_option() attributes {array.options = #array.options<fp64 = maybe>} {
  func.return
}

// -----

// expected-error @below {{f16[n] cannot be stored as f32[n]}}
func.func @host_is_smaller(%x: !array.nd<f32[n]> {array.port = #array.port<host = f16[n]>}) {
  func.return
}

// -----

// expected-error @below {{no argument 9}}
func.func @no_source(%x: !array.nd<f32> {array.port = #array.port<source = 9>}) {
  func.return
}

// -----

// expected-error @below {{unknown argument or result attribute}}
func.func @no_port(%x: !array.nd<f32> {array.port = #array.int<1>}) {
  func.return
}

// -----

// expected-error @below {{'array.constant' must be in a function}}
%0 = array.constant 1 : i32

// -----

func.func @contract_unequal(%a: !array.nd<f32[m, k]>, %b: !array.nd<f32[n]>) {
  // expected-error @below {{needs equal extents for equal numbers}}
  %0 = array.contract %a, %b left [0, 1] right [1] : f32[m]
  func.return
}

// -----

func.func @contract_lone_axis(%a: !array.nd<f32[m, k]>, %b: !array.nd<f32[m]>) {
  // expected-error @below {{needs an axis to sum over, and each such axis in both operands}}
  %0 = array.contract %a, %b left [0, 1] right [0] : f32[m]
  func.return
}

// -----

func.func @contract_narrow(%a: !array.nd<f16[k]>) {
  // expected-error @below {{cannot sum in float16; widen it first}}
  %0 = array.contract %a, %a left [0] right [0] : f16
  func.return
}
