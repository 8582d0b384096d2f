! Uses each call of the Fortran module.
program regions
  use wakeline
  implicit none
  real(8), allocatable, target :: field(:, :)
  integer, target :: counts(7)
  character(20) :: padded = "solve"
  integer :: step

  allocate (field(30, 40))
  call wakeline_alloc("field", field)
  call wakeline_alloc("counts", counts, space="Scratch")
  call wakeline_declare("grid", "30x40")
  do step = 1, 3
    call wakeline_push(padded)
    call wakeline_kernel_begin("fill")
    field = step
    call wakeline_kernel_end()
    call wakeline_mark("filled")
    call wakeline_pop()
  end do
  print "(l1, 1x, f0.1)", wakeline_recording(), sum(field)
  call wakeline_free(field)
end program
