// RUN: castwise-opt %s | filecheck %s
// RUN: castwise-opt %s | castwise-opt | filecheck %s
// RUN: castwise-opt %s --print-op-generic --print-debuginfo | castwise-opt | filecheck %s
// RUN: castwise-opt %s -p opencl-pipeline -t opencl | filecheck %s --check-prefix LOWERED

// Every op of the dialect is in this file, so each has a form in OpenCL C.
// LOWERED: void row_sums_k0(
// LOWERED: void running_k0(

func.func @row_sums(%x: !array.nd<f32[n, 256]>) -> !array.nd<f32[n]> {
  %out = kernel.alloc : f32[n]
  kernel.launch [row < n, lane < 32] group 64 strategy rows wide {
    %zero = array.constant 0.0 : f32
    %part = kernel.loop [step < 2] %zero : f32 {
      %four = kernel.load %x at 4 * lane + 256 * row + 128 * step aligned : f32[4]
      %low = kernel.shuffle %four pick [0, 1] : f32[2]
      %first = kernel.shuffle %low pick [0] : f32
      array.yield %first
    } (%a: f32, %b: f32) {
      %sum = array.add %a, %b : f32
      array.yield %sum
    }
    %total = kernel.combine %part across 32 : f32 (%c: f32, %d: f32) {
      %joined = array.add %c, %d : f32
      array.yield %joined
    }
    kernel.store %total, %out at row when [lane == 0]
  }
  func.return %out : !array.nd<f32[n]>
}
// CHECK-LABEL: func.func @row_sums(%x: !array.nd<f32[n, 256]>) -> !array.nd<f32[n]> {
// CHECK-NEXT: %out = kernel.alloc : f32[n]
// CHECK-NEXT: kernel.launch [row < n, lane < 32] group 64 strategy rows wide {
// CHECK-NEXT: %zero = array.constant 0.0 : f32
// CHECK-NEXT: %part = kernel.loop [step < 2] %zero : f32 {
// CHECK-NEXT: %four = kernel.load %x at 4 * lane + 256 * row + 128 * step aligned : f32[4]
// CHECK-NEXT: %low = kernel.shuffle %four pick [0, 1] : f32[2]
// CHECK-NEXT: %first = kernel.shuffle %low pick [0] : f32
// CHECK-NEXT: array.yield %first
// CHECK-NEXT: } (%a: f32, %b: f32) {
// CHECK-NEXT: %sum = array.add %a, %b : f32
// CHECK-NEXT: array.yield %sum
// CHECK-NEXT: }
// CHECK-NEXT: %total = kernel.combine %part across 32 : f32 (%c: f32, %d: f32) {
// CHECK-NEXT: %joined = array.add %c, %d : f32
// CHECK-NEXT: array.yield %joined
// CHECK-NEXT: }
// CHECK-NEXT: kernel.store %total, %out at row when [lane == 0]
// CHECK-NEXT: }
// CHECK-NEXT: func.return %out : !array.nd<f32[n]>

func.func @running(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
  %out = kernel.alloc : f32[n]
  kernel.launch [] why "it is a scan" {
    %zero = array.constant 0.0 : f32
    %last = kernel.for [i < n] %zero : f32 (%before: f32) {
      %inside = kernel.test [i >= 1, i < n] : bool
      %offset = array.index i : i32
      %value = kernel.load %x, %offset at -1 guarded : f32
      %after = array.where %inside, %value, %before : f32
      kernel.if [i ne 0] {
        kernel.store %after, %out at i
      } {
        kernel.store %zero, %out at 0
      }
      array.yield %after
    }
  }
  func.return %out : !array.nd<f32[n]>
}
// CHECK-LABEL: func.func @running(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {
// CHECK-NEXT: %out = kernel.alloc : f32[n]
// CHECK-NEXT: kernel.launch [] why "it is a scan" {
// CHECK-NEXT: %zero = array.constant 0.0 : f32
// CHECK-NEXT: %last = kernel.for [i < n] %zero : f32 (%before: f32) {
// CHECK-NEXT: %inside = kernel.test [i >= 1, i < n] : bool
// CHECK-NEXT: %offset = array.index i : i32
// CHECK-NEXT: %value = kernel.load %x, %offset at -1 guarded : f32
// CHECK-NEXT: %after = array.where %inside, %value, %before : f32
// CHECK-NEXT: kernel.if [i ne 0] {
// CHECK-NEXT: kernel.store %after, %out at i
// CHECK-NEXT: } {
// CHECK-NEXT: kernel.store %zero, %out at 0
// CHECK-NEXT: }
// CHECK-NEXT: array.yield %after
// CHECK-NEXT: }
// CHECK-NEXT: }
// CHECK-NEXT: func.return %out : !array.nd<f32[n]>

func.func @host(%k: !array.nd<i64>, %go: !array.nd<bool>) -> !array.nd<i32>
    attributes {array.options = #array.options<explicit = true>} {
  %a = kernel.alloc : i32
  %b = kernel.alloc : i32
  kernel.bind [b0 < 10] %k
  kernel.steps [t0 < b0] %go {
    kernel.choose %go when [t0 ne 3] {
      kernel.move %a, %b
    } {
      kernel.rounds [t1 < 100, t2 < 1000] %a work 5 * t0 {
      }
    }
    kernel.check %a when [t0 >= 2] raises "IndexError: first\nValueError: second"
  }
  func.return %b : !array.nd<i32>
}
// CHECK:      kernel.bind [b0 < 10] %k
// CHECK-NEXT: kernel.steps [t0 < b0] %go {
// CHECK-NEXT:   kernel.choose %go when [t0 ne 3] {
// CHECK-NEXT:     kernel.move %a, %b
// CHECK:          kernel.rounds [t1 < 100, t2 < 1000] %a work 5 * t0 {
// CHECK:        kernel.check %a when [t0 >= 2] raises "IndexError: first

func.func @stepping(%x: !array.nd<i32[n]>) -> !array.nd<i32> attributes {array.options = #array.options<explicit = true>} {
  %out = kernel.alloc : i32
  kernel.launch [] team 1 {
    %at = kernel.private : i32
    %zero = array.constant 0 : i32
    kernel.store %zero, %at at 0
    %true = array.constant true : bool
    kernel.while %true {
      %k = kernel.load %at at 0 : i32
      kernel.let [k < n] %k
      %next = kernel.load %x at k : i32
      %ends = array.less %next, %zero : bool
      kernel.if [] %ends {
        kernel.store %k, %out at 0
        kernel.exit
      }
      kernel.store %next, %at at 0
      kernel.barrier
      array.yield %true
    }
  }
  func.return %out : !array.nd<i32>
}
// CHECK-LABEL: @stepping
// CHECK: kernel.launch [] team 1 {
// CHECK-NEXT: %at = kernel.private : i32
// CHECK: kernel.while %true {
// CHECK: kernel.let [k < n] %k
// CHECK: kernel.if [] %ends {
// CHECK: kernel.exit
// CHECK: kernel.barrier

func.func @shared(%x: !array.nd<f32[64]>) {
  kernel.launch [i < 64] group 64 schedule rows(team = 64, lanes = 1) {
    %tile = kernel.local : f32[64]
    kernel.barrier local
  }
  func.return
}
// CHECK-LABEL: @shared
// CHECK: kernel.launch [i < 64] group 64 schedule rows(lanes = 1, team = 64)
// CHECK-NEXT: kernel.local : f32[64]
// CHECK-NEXT: kernel.barrier local

func.func @scans(%x: !array.nd<f32[32, n]>) -> !array.nd<f32[32, n]> attributes {array.target = #array.target<name = nvidia, max_group = 32, ptx = true>} {
  %out = kernel.alloc : f32[32, n]
  kernel.launch [i < 32] group 32 {
    %zero = array.constant 0.0 : f32
    %last = kernel.for [j < n] %zero : f32 (%before: f32) {
      %pair = kernel.lanes [k < 2] : f32[2] {
        %item = kernel.load %x at i * n + min(j + k, n - 1) : f32
        array.yield %item
      }
      %own = kernel.shuffle %pair pick [1] : f32
      %other = kernel.exchange %own mask 1 : f32
      %sum = kernel.scan %before, %other : f32 (%a: f32, %b: f32) {
        %joined = array.add %a, %b : f32
        array.yield %joined
      }
      kernel.store %sum, %out at i * n + j
      array.yield %sum
    }
  }
  func.return %out : !array.nd<f32[32, n]>
}
// CHECK-LABEL: func.func @scans
// CHECK: %pair = kernel.lanes [k < 2] : f32[2] {
// CHECK: %other = kernel.exchange %own mask 1 : f32
// CHECK-NEXT: %sum = kernel.scan %before, %other : f32 (%a: f32, %b: f32) {

func.func @matrix_units(%x: !array.nd<u16[256]>) -> !array.nd<f32[128]> attributes {array.target = #array.target<name = nvidia, max_group = 1024, ptx = true, capability = 80>} {
  %out = kernel.alloc : f32[128]
  kernel.launch [i < 32] group 32 {
    %tile = kernel.local : u16[256]
    %floats = kernel.local %tile : f32[128]
    kernel.copy %x, %tile at 8 * i to 8 * i count 8 when [i < 30]
    kernel.await 0
    kernel.barrier local
    %zero = array.constant 0.0 : f32[4]
    %total = kernel.for [k < 4] %zero unroll 2 : f32[4] (%sum: f32[4]) {
      %a = kernel.fragments %tile at 8 * i transposed : u32[4]
      %b = kernel.shuffle %a pick [0, 1] : u32[2]
      %more = kernel.multiply f16 %a, %b, %sum : f32[4]
      array.yield %more
    }
    kernel.store %total, %out at 4 * i aligned
  }
  func.return %out : !array.nd<f32[128]>
}
// CHECK-LABEL: @matrix_units
// CHECK: kernel.local %tile : f32[128]
// CHECK-NEXT: kernel.copy %x, %tile at 8 * i to 8 * i count 8 when [i < 30]
// CHECK-NEXT: kernel.await 0
// CHECK: kernel.for [k < 4] %zero unroll 2
// CHECK-NEXT: kernel.fragments %tile at 8 * i transposed : u32[4]
// CHECK: kernel.multiply f16 %a, %b, %sum : f32[4]
// LOWERED: cp.async.cg.shared.global [%0 + %1], [%2], 16, %3;
// LOWERED: cp.async.commit_group; cp.async.wait_group 0;
// LOWERED: #pragma unroll 2
// LOWERED: ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4 + %5];
// LOWERED: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13};

func.func @stencil(%x: !array.nd<f32[n, m]>) -> !array.nd<f32[n, m]> attributes {array.options = #array.options<explicit = true>} {
  %u = kernel.alloc : f32[n, m]
  %flux = kernel.alloc : f32[n, m - 1]
  kernel.launch [i < n, j < m] {
    kernel.stencil [t < 10] %u, %flux margins [0, 0, 0, 1] (%a: f32, %b: f32) {
      %left = kernel.neighbour %b by [0, -1] : f32
      array.yield %left, %a
    }
  }
  func.return %u : !array.nd<f32[n, m]>
}
// CHECK-LABEL: func.func @stencil
// CHECK: kernel.stencil [t < 10] %u, %flux margins [0, 0, 0, 1] (%a: f32, %b: f32) {
// CHECK-NEXT: %left = kernel.neighbour %b by [0, -1] : f32

func.func @counts(%i: !array.nd<i32[n]>, %like: !array.nd<i32[m]>) -> !array.nd<i32[m]> {
  %out = kernel.alloc : i32[m]
  kernel.launch [i0 < m] {
    %zero = array.constant 0 : i32
    kernel.store %zero, %out at i0
  }
  kernel.routine %out, %i, %i, %out at [d0, d0, d0, d0] (%base: i32[m], %items: i32[n], %places: i32[n]) {
    %sums = array.put %base, %items, %places axis 0 atomic add : i32[m] (%old: i32, %new: i32) {
      %sum = array.add %old, %new : i32
      array.yield %sum
    }
    array.yield %sums
  }
  func.return %out : !array.nd<i32[m]>
}
// CHECK-LABEL: @counts
// CHECK: kernel.routine %out, %i, %i, %out at [d0, d0, d0, d0] (%base: i32[m], %items: i32[n], %places: i32[n]) {
