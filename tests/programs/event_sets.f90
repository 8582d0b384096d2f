! Uses each call of the Fortran module's event sets.
program event_sets
  use, intrinsic :: iso_c_binding
  use wakeline
  implicit none
  integer(c_int) :: set
  integer(c_int64_t) :: early(1) = 0, late(1) = 0
  integer :: answers(8)

  answers(1) = wakeline_events_create(set)
  answers(2) = wakeline_events_add(set, "task-clock  ")
  answers(3) = wakeline_events_start(set)
  answers(4) = wakeline_events_reset(set)
  answers(5) = wakeline_events_read(set, early)
  answers(6) = wakeline_events_stop(set, late)
  answers(7) = wakeline_events_stop(set, late)
  answers(8) = wakeline_events_destroy(set)
  print "(8(i0, 1x), l1)", answers, 0 < early(1) .and. early(1) < late(1)
  print "(a)", wakeline_last_error()
end program
