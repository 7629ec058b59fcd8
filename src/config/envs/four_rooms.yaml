# One agent in four rooms.
env: four_rooms
task_set: four-rooms-expert
offline_data_size: 0 # one episode from each maze
