! BINDINGS is the module to use: mpi or mpi_f08.
program calls
  use BINDINGS
  implicit none
  integer :: rank, error, values(100)
  double precision :: sums(3)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  values = rank
  sums = 1
  if (rank == 0) then
    call MPI_Send(values, 10, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, error)
  else
    call MPI_Recv(values, 100, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  end if
  call MPI_Allreduce(MPI_IN_PLACE, sums, 3, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, values, 2, MPI_INTEGER, MPI_COMM_WORLD, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
  if (sums(3) /= 2 .or. values(10) /= 0) stop 1
end program
