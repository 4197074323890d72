// RUN: castwise-opt %s -p 'promote-types,take-shortcuts{target=nvidia}' | filecheck %s --check-prefix GPU
// RUN: castwise-opt %s -p 'promote-types,take-shortcuts{target=cpu}' | filecheck %s --check-prefix CPU
// RUN: castwise-opt %s -p 'promote-types,take-shortcuts{target=minimal}' | filecheck %s --check-prefix LEAST

func.func @panel(%t: !array.nd<f32[16, 16]>, %b: !array.nd<f32[16, n]>) -> !array.nd<f32[16, n]> {
  %plain = array.sin %b : f32[16, n]
  %0 = array.shortcut lower %plain, %t, %b : f32[16, n]
  func.return %0 : !array.nd<f32[16, n]>
}
// GPU: @panel
// GPU-NEXT: array.panel lower %t, %b
// GPU-NEXT: func.return
// CPU: @panel
// CPU-NEXT: array.sin
// CPU-NEXT: func.return
// LEAST: @panel
// LEAST-NEXT: array.sin
// LEAST-NEXT: func.return

func.func @parts_share_one_op(%x: !array.nd<f32[16, n]>, %s: !array.nd<f32[16, 1]>) -> (!array.nd<f32[16, n]>, !array.nd<f32[16, 1]>)
    attributes {array.sizes = #array.bindings<[n = 100]>} {
  %0 = array.shortcut qr %x, %x : f32[16, n]
  %1 = array.shortcut qr %s, %x part 1 : f32[16, 1]
  func.return %0, %1 : !array.nd<f32[16, n]>, !array.nd<f32[16, 1]>
}
// GPU: @parts_share_one_op
// GPU-NEXT: %0, %1 = array.columns qr %x
// GPU-NEXT: func.return %0, %1

func.func @tolerance(%x: !array.nd<f64[n]>, %y: !array.nd<f64[n]>) -> !array.nd<f64[n]> {
  %0 = array.shortcut demote %x, %y : f64[n]
  func.return %0 : !array.nd<f64[n]>
}
// GPU: @tolerance
// GPU-NEXT: func.return %x
// LEAST: @tolerance
// LEAST-NEXT: func.return %y

func.func @in_thread(%x: !array.nd<f32[n]>, %y: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %0 = array.shortcut in_thread %x, %y : f32[n]
  func.return %0 : !array.nd<f32[n]>
}
// GPU: @in_thread
// GPU-NEXT: func.return %x
// CPU: @in_thread
// CPU-NEXT: func.return %y
