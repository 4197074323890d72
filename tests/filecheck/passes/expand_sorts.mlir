// RUN: castwise-opt %s -p 'promote-types,legalize-sorts{target=nvidia},fuse,expand-routines' | filecheck %s

func.func @rows(%x: !array.nd<u32[100, 1000]>) -> !array.nd<u32[100, 1000]> {
  %y = array.sort %x axis 1 : u32[100, 1000]
  func.return %y : !array.nd<u32[100, 1000]>
}
// CHECK-LABEL: @rows
// CHECK: kernel.launch [i0 < 25, i1 < 256] group 256 strategy bitonic
// CHECK-NOT: kernel.launch

func.func @narrow(%x: !array.nd<u32[100000]>) -> !array.nd<u32[100000]> {
  %y = array.sort %x axis 0 bits 16 : u32[100000]
  func.return %y : !array.nd<u32[100000]>
}
// CHECK-LABEL: @narrow
// CHECK: kernel.steps [t0 < 2]
// CHECK: strategy radix
// CHECK: kernel.scan
// CHECK: strategy radix
// CHECK: kernel.move
