// RUN: castwise-opt %s -p 'promote-types,legalize-f64{target=nvidia}' | filecheck %s --check-prefix NATIVE
// RUN: castwise-opt %s -p 'promote-types,legalize-f64{target=minimal}' | filecheck %s --check-prefix AUTO
// RUN: castwise-opt %s -p 'promote-types,legalize-f64{target=nvidia fp64=demote}' | filecheck %s --check-prefix DEMOTE
// RUN: castwise-opt %s -p 'promote-types,legalize-f64{target=nvidia fp64=emulate}' | filecheck %s --check-prefix FUSED
// RUN: castwise-opt %s -p 'promote-types,legalize-f64{target=minimal fp64=emulate}' | filecheck %s --check-prefix SPLIT

func.func @tenth(%x: !array.nd<f64[n]>) -> !array.nd<f64[n]> {
  %c = array.constant 0.1 : f64[n]
  %y = array.multiply %x, %c : f64[n] loc("model.py":7:0)
  func.return %y : !array.nd<f64[n]>
}

// NATIVE-NOT: demoted_at
// NATIVE: array.multiply %x, %{{.*}} : f64[n]

// AUTO: %x: !array.nd<f32[n]> {array.port = #array.port<host = f64[n]>}
// AUTO-SAME: demoted_at = "model.py:7"
// AUTO-NEXT: array.constant 0.10000000149011612 : f32[n]
// AUTO-NEXT: array.multiply %x, %{{.*}} : f32[n]

// DEMOTE-NOT: demoted_at
// DEMOTE: array.multiply %x, %{{.*}} : f32[n]

// FUSED: %x: !array.nd<f32[n, 2]> {array.port = #array.port<host = f64[n]>}
// FUSED: array.constant 0.10000000149011612 : f32[n]
// FUSED-NEXT: array.constant -1.4901161415892261e-09 : f32[n]
// FUSED-NOT: f64
// FUSED: array.fma
// FUSED-NOT: f64
// FUSED: array.interleave %{{.*}}, %{{.*}} : f32[n, 2]

// SPLIT: array.bitwise_and
// SPLIT-NOT: array.fma
// SPLIT: array.interleave
