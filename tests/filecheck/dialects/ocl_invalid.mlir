// RUN: castwise-opt %s --split-input-file --verify-diagnostics

ocl.kernel ambiguous_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{is ambiguous: its arguments differ in type}}
  %0 = ocl.call fmin %h, %x : f32
}

// -----

ocl.kernel too_few_arguments_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{passes pow 1 argument(s), not 2}}
  %0 = ocl.call pow %x : f32
}

// -----

ocl.kernel float_mask_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{needs an integer mask as wide as f32}}
  %0 = ocl.call select %x, %x, %x : f32
}

// -----

ocl.kernel float_bits_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{has no & of f32}}
  %0 = ocl.operator "&" %x, %x : f32
}

// -----

ocl.kernel vector_truth_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  %0 = ocl.vector %h : f16[4]
  // expected-error @below {{gives i16[4] here}}
  %1 = ocl.operator "<" %0, %0 : i32[4]
}

// -----

ocl.kernel store_to_const_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{not in its kernel's `writes`}}
  ocl.store %x, %p at 0
}

// -----

ocl.kernel unknown_builtin_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{knows no built-in 'printf'}}
  %0 = ocl.call printf %x : f32
}

// -----

ocl.kernel mixed_operator_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{needs operands of one type}}
  %0 = ocl.operator "+" %h, %x : f32
}

// -----

ocl.kernel code_as_operator_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{has no '; return' of 2}}
  %0 = ocl.operator "; return" %x, %x : f32
}

// -----

ocl.kernel inexact_literal_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{cannot hold 0.1 exactly in float32}}
  %0 = ocl.constant 0.1 : f32
}

// -----

ocl.kernel no_bool_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{OpenCL C has no such type}}
  %0 = ocl.convert %x : bool
}

// -----

ocl.kernel pointer_as_value_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{has a pointer where a value belongs}}
  %0 = ocl.call sin %p : f32
}

// -----

ocl.kernel reinterpret_width_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{cannot change the number of bytes}}
  %0 = ocl.reinterpret %x : u16
}

// -----

ocl.kernel keyword_as_variable_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{variables are named like i0 or j1}}
  ocl.let [float = 1]
}

// -----

ocl.kernel undefined_id_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  // expected-error @below {{'gid' is neither}}
  %0 = ocl.load %p at gid : f32
}

// -----

ocl.kernel nested_local_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
  ocl.for [i0 < n0] {
    // expected-error @below {{must be at a kernel's top level}}
    %0 = ocl.local 4 : f32[any]
  }
}

// -----

// expected-error @below {{needs a name of letters, digits and underscores}}
ocl.kernel "void f(){} k0" group 1 {
}

// -----

func.func @no_such_kernel(%x: !array.nd<f32[n]>) {
  %0 = ocl.buffer : f32[n]
  // expected-error @below {{names no kernel: 'f_k0'}}
  ocl.launch f_k0 %0 items n
  func.return
}

// -----

ocl.kernel f_k0 group 1 sizes 1 (%p: f32[any], %x: f32, %h: f16) {
}
func.func @wrong_arguments(%x: !array.nd<f32[n]>) {
  %0 = ocl.buffer : f32[n]
  // expected-error @below {{does not match its kernel}}
  ocl.launch f_k0 %0 items n sizes [n]
  func.return
}
