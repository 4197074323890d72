// RUN: castwise-opt %s -p 'vectorize{target=amd}' | filecheck %s

func.func @accesses(%x: !array.nd<f32[4 * n]>, %s: !array.nd<f32[n]>) -> !array.nd<f32[4 * n]> attributes {array.options = #array.options<explicit = true>} {
  %out = kernel.alloc : f32[4 * n]
  kernel.launch [i < n] group 64 {
    kernel.loop [l < 4] lanes {
      %a = kernel.load %x at 4 * i + l : f32
      %b = kernel.load %x at 4 * i + 3 - l : f32
      %c = kernel.load %s at i : f32
      %d = array.exp %c : f32
      %e = array.multiply %a, %d : f32
      %f = array.add %e, %b : f32
      kernel.store %f, %out at 4 * i + l
    }
  }
  func.return %out : !array.nd<f32[4 * n]>
}
// CHECK-LABEL: @accesses
// CHECK: [[A:%.*]] = kernel.load %x at 4 * i0 aligned : f32[4]
// CHECK-NEXT: kernel.shuffle [[A]] pick [3, 2, 1, 0] : f32[4]
// CHECK-NEXT: kernel.load %s at i0 : f32
// CHECK-NEXT: [[UNIFORM:%.*]] = array.exp {{%.*}} : f32
// CHECK-NEXT: array.broadcast [[UNIFORM]] : f32[4]
// CHECK: kernel.store {{.*}} at 4 * i0 aligned

func.func @records(%x: !array.nd<f32[n, 4]>) -> !array.nd<f32[n, 4]> attributes {array.options = #array.options<explicit = true>} {
  %out = kernel.alloc : f32[n, 4]
  kernel.launch [i < n] group 64 {
    kernel.loop [l < 2] lanes {
      %re = kernel.load %x at 4 * i + 2 * l : f32
      %im = kernel.load %x at 4 * i + 2 * l + 1 : f32
      kernel.store %im, %out at 4 * i + 2 * l
      kernel.store %re, %out at 4 * i + 2 * l + 1
    }
  }
  func.return %out : !array.nd<f32[n, 4]>
}
// CHECK-LABEL: @records
// CHECK: [[BOTH:%.*]] = kernel.load %x at 4 * i0 aligned : f32[4]
// CHECK-NEXT: kernel.shuffle [[BOTH]] pick [0, 2] : f32[2]
// CHECK-NEXT: kernel.shuffle [[BOTH]] pick [1, 3] : f32[2]
// CHECK-NEXT: [[SWAPPED:%.*]] = kernel.shuffle {{.*}} pick [0, 2, 1, 3] : f32[4]
// CHECK-NEXT: kernel.store [[SWAPPED]], {{.*}} aligned

func.func @lanes_are_joined(%x: !array.nd<i32[n]>) -> !array.nd<i32> attributes {array.options = #array.options<explicit = true>} {
  %out = kernel.alloc : i32
  kernel.launch [] group 1 {
    %zero = array.constant 0 : i32
    %total = kernel.loop [l < 4] %zero lanes : i32 {
      %v = kernel.load %x at l + 1 : i32
      array.yield %v
    } (%a: i32, %b: i32) {
      %c = array.add %a, %b : i32
      array.yield %c
    }
    kernel.store %total, %out at 0
  }
  func.return %out : !array.nd<i32>
}
// CHECK-LABEL: @lanes_are_joined
// CHECK: kernel.load %x at 1 : i32[4]
// CHECK: array.add {{.*}} : i32[2]
// CHECK: [[TOTAL:%.*]] = array.add {{.*}} : i32
// CHECK-NEXT: kernel.store [[TOTAL]]
