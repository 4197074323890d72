// RUN: castwise-opt %s -p 'map-loops{target=nvidia}' | filecheck %s
// RUN: castwise-opt %s -p 'map-loops{target=cpu}' | filecheck %s --check-prefix CPU
// RUN: castwise-opt %s -p 'map-loops{target=nvidia},schedule' | filecheck %s --check-prefix TEAM

func.func @independent(%x: !array.nd<f32[n, m]>) -> !array.nd<f32[n, m]> attributes {array.options = #array.options<explicit = true>} {
  %out = kernel.alloc : f32[n, m]
  kernel.steps [t0 < m] {
    kernel.launch [i < n] {
      %a = kernel.load %x at i * m + t0 position [i, t0] : f32
      kernel.store %a, %out at i * m + t0 position [i, t0]
    }
  }
  func.return %out : !array.nd<f32[n, m]>
}
// CHECK-LABEL: @independent
// CHECK-NOT: kernel.steps
// CHECK: kernel.launch [i0 < n, i1 < m]
// CHECK-NEXT: kernel.load %x at i0 * m + i1 : f32

func.func @columns(%x: !array.nd<f32[n, m]>) -> !array.nd<f32[n, m]> attributes {array.options = #array.options<explicit = true>, array.sizes = #array.bindings<[n = 100, m = 100000]>} {
  %out = kernel.alloc : f32[n, m]
  kernel.steps [t0 < n - 1] {
    kernel.launch [i < m] unordered {
      %a = kernel.load %out at t0 * m + i position [t0, i] : f32
      %b = array.exp %a : f32
      kernel.store %b, %out at t0 * m + m + i position [t0 + 1, i]
    }
  }
  func.return %out : !array.nd<f32[n, m]>
}
// CHECK-LABEL: @columns
// CHECK: kernel.rounds
// CHECK-NEXT: kernel.launch [i0 < min(m, 262144)] team 1 why "its steps are independent
// CHECK: kernel.while
// CPU-LABEL: @columns
// CPU: kernel.loop [{{j[0-9]+}} < min(512,

func.func @diagonals(%x: !array.nd<f32[n, n]>) -> !array.nd<f32[n, n]> attributes {array.options = #array.options<explicit = true>, array.sizes = #array.bindings<[n = 1000]>} {
  %out = kernel.alloc : f32[n, n]
  kernel.steps [t0 < n - 1] {
    kernel.steps [t1 < n - 1] {
      kernel.launch [] unordered {
        %a = kernel.load %out at t0 * n + t1 + 1 position [t0, t1 + 1] : f32
        %b = kernel.load %out at t0 * n + n + t1 position [t0 + 1, t1] : f32
        %c = array.add %a, %b : f32
        kernel.store %c, %out at t0 * n + n + t1 + 1 position [t0 + 1, t1 + 1]
      }
    }
  }
  func.return %out : !array.nd<f32[n, n]>
}
// CHECK-LABEL: @diagonals
// CHECK: kernel.launch [] team 1024
// CHECK: kernel.let [{{k[0-9]+}} < 2 * n - 3]
// CHECK-NEXT: kernel.loop
// CPU-LABEL: @diagonals
// CPU: kernel.launch [] team 1
// CPU-NOT: kernel.loop
// TEAM-LABEL: @diagonals
// TEAM: kernel.launch [i0 < 1024] group 1024 strategy steps
// TEAM: array.add {{.*}} : f32
// TEAM: kernel.barrier

func.func @large(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> attributes {array.options = #array.options<explicit = true>, array.sizes = #array.bindings<[n = 1000000]>} {
  %out = kernel.alloc : f32[n]
  kernel.steps [t0 < 100] {
    %next = kernel.alloc : f32[n]
    kernel.launch [i < n] {
      %a = kernel.load %out at n - 1 - i position [n - 1 - i] : f32
      kernel.store %a, %next at i position [i]
    }
    kernel.move %next, %out
  }
  func.return %out : !array.nd<f32[n]>
}
// CHECK-LABEL: @large
// CHECK: kernel.steps [t0 < 100] {
// CHECK-NOT: team
// CHECK: kernel.move
// CPU-LABEL: @large

func.func @checked(%x: !array.nd<bool[n]>) -> !array.nd<bool> attributes {array.options = #array.options<explicit = true>} {
  %out = kernel.alloc : bool
  kernel.steps [t0 < n] {
    kernel.launch [] {
      %a = kernel.load %x at t0 position [t0] : bool
      kernel.store %a, %out at 0
    }
    kernel.check %out raises "ValueError: no"
  }
  func.return %out : !array.nd<bool>
}
// CHECK-LABEL: @checked
// CHECK: kernel.private : bool
// CHECK: kernel.exit
// CHECK: kernel.check {{%.*}} raises "ValueError: no"
// CHECK-NEXT: func.return
