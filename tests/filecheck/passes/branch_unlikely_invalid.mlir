// RUN: castwise-opt %s -p branch-unlikely --verify-diagnostics

ocl.kernel float_mask_k0 group 1 (%x: f32) {
  // expected-error @below {{takes at most one operand, a signed mask}}
  ocl.if [] %x {
  }
}
