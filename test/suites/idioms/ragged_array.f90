! A thousand allocatable components: two thousand small attached regions.
program ragged_array
  implicit none
  type box
    real(8), allocatable :: v(:)
  end type
  type(box), allocatable :: many(:)[:]
  integer :: i

  allocate(many(1000)[*])
  do i = 1, 1000
    allocate(many(i)%v(100))
    many(i)%v = this_image()
  end do
  sync all
  if (many(900)[3 - this_image()]%v(70) /= 3 - this_image()) error stop 'wrong data'
  sync all
  print *, 'Test passed'
end program
