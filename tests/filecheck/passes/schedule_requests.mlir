// RUN: castwise-opt %s -p 'promote-types,fuse{target=nvidia}' -t schedules | filecheck %s --check-prefix LIST
// RUN: castwise-opt %s -p 'promote-types,fuse,schedule{target=nvidia use="columns(team = 8, lanes = 4, waves = 0)"},vectorize' | filecheck %s --check-prefix COLUMNS
// RUN: castwise-opt %s -p 'promote-types,fuse,schedule{target=nvidia launch=0 use="rows(team = 32)"}' | filecheck %s --check-prefix ROWS
// RUN: castwise-opt %s -p 'promote-types,fuse,schedule{target=nvidia use="rows(team = 3)"}' --verify-diagnostics | filecheck %s --check-prefix ILLEGAL
// RUN: castwise-opt %s -p 'promote-types,fuse,schedule{use="rows(team = 3) x"}' --verify-diagnostics | filecheck %s --check-prefix UNREADABLE
// RUN: castwise-opt %s -p 'promote-types,fuse,schedule{launch=1 use="rows"}' --verify-diagnostics | filecheck %s --check-prefix ABSENT
// RUN: castwise-opt %s -t schedules --verify-diagnostics | filecheck %s --check-prefix EARLY

func.func @columns(%x: !array.nd<f32[1024, 512]>) -> !array.nd<f32[512]> {
  %s = array.reduce add %x axes [0] : f32[512]
  func.return %s : !array.nd<f32[512]>
}
// LIST:      @columns, launch 0:
// LIST-NEXT: {{[0-9]+\.[0-9] +}}{{rows|columns}}(
// LIST-DAG:  columns(group = 256, lanes = 4, team = 1, unroll = 4)
// LIST-DAG:  * columns(group = 256, lanes = 1, team = 8, unroll = 4, waves = 2)

// COLUMNS:     kernel.launch [i0 < 4, i1 < 8, i2 < 32] group 256 strategy columns schedule columns(group = 256, lanes = 4, team = 8, unroll = {{4|8}})
// COLUMNS:     kernel.load {{.*}} aligned : f32[4]
// COLUMNS:     kernel.combine {{.*}} across 8 apart 32 : f32, f32, f32, f32
// COLUMNS-NOT: kernel.launch

// ROWS: strategy rows schedule rows({{.*}}team = 32
// ROWS: kernel.combine {{.*}} across 32 :

// ILLEGAL: 'kernel.launch' cannot have the schedule rows(team = 3); it can have rows(
// UNREADABLE: cannot read the schedule 'rows(team = 3) x'
// ABSENT: there is no launch 1 among 1
// EARLY: -t schedules reads kernel IR, not array IR
