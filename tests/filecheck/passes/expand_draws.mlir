// RUN: castwise-opt %s -p 'promote-types,bufferize,fuse,expand-routines' | filecheck %s

func.func @few(%state: !array.nd<u64[5]>, %most: !array.nd<u64>) -> !array.nd<u32[24]> attributes {array.target = #array.target<name = gpu, max_group = 256>} {
  %0 = array.draw integers %state, %most form u32 : u32[24]
  func.return %0 : !array.nd<u32[24]>
}
// One work-item makes them, in a launch that a loop can take in.
// CHECK-LABEL: func.func @few
// CHECK: kernel.launch []
// CHECK-NOT: group
// CHECK: kernel.for [{{.*}} < 8]
// CHECK: kernel.while
// CHECK-NOT: kernel.launch

func.func @many(%state: !array.nd<u64[5]>, %table: !array.nd<u64[5, 256]>) -> !array.nd<u64[100008]> attributes {array.target = #array.target<name = gpu, max_group = 256>} {
  %0 = array.draw normal %state, %table form f64 : u64[100008]
  func.return %0 : !array.nd<u64[100008]>
}
// The runs count their draws, blocks of them add the counts up, and the runs store.
// CHECK-LABEL: func.func @many
// CHECK-NOT: f64
// CHECK: kernel.launch [i0 < 3257] group 128 strategy draws
// CHECK-NOT: f64
// CHECK: kernel.launch [i0 < 102] group 128 strategy draws
// CHECK: kernel.launch [i0 < 3257] group 128 strategy draws
// CHECK-NOT: f64
