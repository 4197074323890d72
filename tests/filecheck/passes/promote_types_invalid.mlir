// RUN: castwise-opt %s -p promote-types --split-input-file --verify-diagnostics

func.func @strict(%x: !array.nd<f32[n]>, %h: !array.nd<f16[n]>)
    attributes {array.options = #array.options<promotion = strict>} {
  // expected-error @below {{strict}}
  %0 = array.add %x, %h : f32[n]
  func.return
}

// -----

func.func @python_int_too_large(%x: !array.nd<u8[n]>) {
  %0 = array.constant 300 : weak i64
  // expected-error @below {{300}}
  %1 = array.add %x, %0 : u8[n]
  func.return
}
