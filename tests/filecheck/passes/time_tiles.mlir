// RUN: castwise-opt %s -p 'map-loops{target=nvidia}' | filecheck %s
// RUN: castwise-opt %s -p 'map-loops{target=minimal}' | filecheck %s --check-prefix MINIMAL
// RUN: castwise-opt %s -p 'map-loops{target=nvidia},schedule{use="time_tiles(steps = 8, items0 = 256, points0 = 4)" launch=0}' | filecheck %s --check-prefix GPU
// RUN: castwise-opt %s -p 'map-loops{target=cpu},schedule{use="time_tiles(steps = 8)" launch=0}' | filecheck %s --check-prefix CPU

// Three spellings of a neighbour that wraps round: by a choice, a remainder and `wrap`.
func.func @ring(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> attributes {array.options = #array.options<explicit = true>, array.sizes = #array.bindings<[n = 4000000, k = 100]>} {
  %u = kernel.alloc : f32[n]
  kernel.steps [t0 < k] {
    %new = kernel.alloc : f32[n]
    kernel.launch [i < n] {
      %last = kernel.load %u at n - 1 position [n - 1] : f32
      %before = kernel.load %u at i - 1 guarded position [i - 1] : f32
      %first = kernel.test [i == 0] : bool
      %left = array.where %first, %last, %before : f32
      %right = kernel.load %u at i + 1 - ((i + 1) floordiv n) * n position [i + 1 - ((i + 1) floordiv n) * n] : f32
      %far = kernel.load %u at wrap(i + 2, n) position [wrap(i + 2, n)] : f32
      %a = array.add %left, %right : f32
      %b = array.add %a, %far : f32
      kernel.store %b, %new at i position [i]
    }
    kernel.move %new, %u
  }
  func.return %u : !array.nd<f32[n]>
}
// CHECK-LABEL: @ring
// CHECK: kernel.launch [i0 < n]
// CHECK-NEXT: kernel.stencil [t0 < k] %{{.*}} margins [0] (%[[U:.*]]: f32)
// CHECK-NEXT: kernel.neighbour %[[U]] by [-1]
// CHECK-NEXT: kernel.neighbour %[[U]] by [1]
// CHECK-NEXT: array.add
// CHECK-NEXT: kernel.neighbour %[[U]] by [2]
// CHECK-NEXT: array.add
// CHECK-NEXT: array.yield
// MINIMAL-NOT: kernel.stencil
// GPU-LABEL: @ring
// GPU: kernel.steps [t0_legs < ((k + 7) floordiv 8)] covers 8
// GPU-NEXT: %[[NEW:.*]] = kernel.alloc
// GPU-NEXT: kernel.launch [i0 < ((n + 999) floordiv 1000), i1 < 256] group 256 strategy time_tiles
// GPU: kernel.local : f32[2, 3, 256]
// GPU: aligned : f32[4]
// GPU: kernel.for [{{k[0-9]+}} < min(8, k - 8 * t0_legs)]
// GPU: kernel.barrier local
// GPU-NOT: kernel.barrier
// GPU: kernel.move %[[NEW]]
// CPU-LABEL: @ring
// CPU: group 1 strategy time_tiles
// CPU: kernel.local : f32[2,
// CPU-NOT: kernel.barrier
// CPU: kernel.move
